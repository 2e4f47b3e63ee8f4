---
- name: Plan the guests
  ansible.builtin.command:
    argv: "{{ vmtune_gen + ['--format', 'json'] }}"
  register: vmtune_plan
  changed_when: false
  check_mode: false

- name: Show the plan's warnings
  ansible.builtin.debug:
    msg: "{{ vmtune_plan.stderr_lines }}"
  when: vmtune_plan.stderr != ''

- name: List the domains
  ansible.builtin.command:
    argv: [virsh, --connect, "{{ vmtune_connect }}", list, --all, --name]
  register: vmtune_domains
  changed_when: false
  check_mode: false

# The guests of one plan share out the host, so the rest cannot be added beside those of an earlier plan.
- name: Refuse to define part of a plan
  ansible.builtin.fail:
    msg: >-
      Of the planned guests, {{ vmtune_existing | join(', ') }} exist and
      {{ vmtune_planned | difference(vmtune_existing) | sort | join(', ') }} do not.
      Give the new guests another --name, or undefine the old ones.
  when: vmtune_define | bool and 0 < vmtune_existing | length < vmtune_planned | length

- name: Define the guests
  ansible.builtin.command:
    argv: "{{ vmtune_gen + (['--format', 'json'] if ansible_check_mode else vmtune_defining) }}"
  vars:
    vmtune_defining: [--define, --output, "{{ vmtune_home }}/guests/"]
  changed_when: true
  check_mode: false
  when: vmtune_define | bool and not vmtune_existing

- name: Say which guests are left as they are
  ansible.builtin.debug:
    msg: "Already defined, and left as they are: {{ vmtune_existing | join(', ') }}. vmtune retune changes a guest."
  when: vmtune_existing | length > 0
