---
- name: See whether this vmtune is installed
  ansible.builtin.stat:
    path: "{{ vmtune_stamp }}"
    get_checksum: false
    get_mime: false
    get_attributes: false
  register: vmtune_installed

- name: Install what is missing
  when: not vmtune_installed.stat.exists
  block:
    - name: Install system packages, leaving libvirt and QEMU as they are
      ansible.builtin.command:
        argv:
          - bash
          - -c
          - "{{ lookup('ansible.builtin.file', 'system-packages.sh') }}"
          - system-packages
          - "{{ 'check' if ansible_check_mode else 'install' }}"
        stdin: "{{ lookup('ansible.builtin.pipe', vmtune_pack_library) }}"
      vars:
        vmtune_pack_library: >-
          tar -c -C {{ (vmtune_checkout ~ '/scripts/lib') | quote }} packages.sh packages.txt python.sh | base64
      register: vmtune_packages
      changed_when: "'Missing' in vmtune_packages.stderr"
      check_mode: false

    - name: Make vmtune's folder
      ansible.builtin.file:
        path: "{{ vmtune_home }}"
        state: directory
        mode: "0755"

    - name: Copy the wheel
      ansible.builtin.copy:
        src: "{{ vmtune_wheel | realpath }}"
        dest: "{{ vmtune_home }}/"
        mode: "0644"
      when: not vmtune_source_is_url and not ansible_check_mode

    - name: Install vmtune into a new virtual environment
      ansible.builtin.command:
        argv:
          - sh
          - -ec
          - '"$1" -m venv --clear "$2"; "$2/bin/pip" install --quiet --disable-pip-version-check "$3"; touch "$4"'
          - install
          - "{{ vmtune_packages.stdout }}"
          - "{{ vmtune_home }}/venv"
          - "{{ vmtune_requirement }}"
          - "{{ vmtune_stamp }}"
        creates: "{{ vmtune_stamp }}"

- name: Copy the profile
  ansible.builtin.copy:
    src: "{{ vmtune_profile | realpath }}"
    dest: "{{ vmtune_home }}/profile.toml"
    mode: "0644"
  register: vmtune_profile_copy
  when: vmtune_profile_is_file
