---
vmtune_checkout: "{{ (role_path | realpath ~ '/../../../..') | normpath }}"
vmtune_collected: "{{ vmtune_output | expanduser | realpath }}"
vmtune_program: "{{ vmtune_home }}/venv/bin/vmtune"

# Ansible expands $ and ~ in paths, and an inventory's names may hold those, or a slash.
vmtune_file_name: "{{ inventory_hostname | urlencode | replace('/', '%2F') }}.json"

vmtune_source_is_url: "{{ vmtune_source is match('[a-z+]+://') }}"
vmtune_wheel: "{{ vmtune_source or vmtune_build.stdout }}"
vmtune_requirement: >-
  {{ 'vmtune[libvirt] @ ' ~ vmtune_source if vmtune_source_is_url
     else vmtune_home ~ '/' ~ vmtune_wheel | basename ~ '[libvirt]' }}
# A built wheel's path holds the checksum of its sources.
vmtune_release: "{{ vmtune_given_wheel.stat.checksum | default(vmtune_wheel | hash('sha1')) }}"
vmtune_stamp: "{{ vmtune_home }}/venv/installed-{{ vmtune_release }}"

vmtune_profile_is_file: "{{ vmtune_profile.endswith('.toml') }}"
vmtune_planning: >-
  {{ ['--profile', vmtune_home ~ '/profile.toml' if vmtune_profile_is_file else vmtune_profile]
     + vmtune_profile_options }}
vmtune_gen: "{{ [vmtune_program, 'gen', '-q', '-c', vmtune_connect] + vmtune_planning + vmtune_gen_options }}"
vmtune_planned: "{{ (vmtune_plan.stdout | from_json).guests | map(attribute='name') | list }}"
vmtune_existing: "{{ vmtune_planned | intersect(vmtune_domains.stdout_lines) | sort }}"

# Check mode installs and copies nothing.
vmtune_is_missing: "{{ ansible_check_mode and (not vmtune_installed.stat.exists or vmtune_profile_copy is changed) }}"
