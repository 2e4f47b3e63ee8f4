---
- name: Check the settings
  ansible.builtin.assert:
    that: vmtune_source == '' or vmtune_source_is_url or (vmtune_source.endswith('.whl') and vmtune_source is file)
    fail_msg: >-
      vmtune_source is {{ vmtune_source }}, which is neither a URL nor a .whl file on the controller.
      vmtune is not on PyPI, so a package of that name there is someone else's.
    quiet: true

- name: Work on the controller
  delegate_to: localhost
  become: false
  block:
    - name: Build a wheel, unless these sources have one
      ansible.builtin.command:
        argv:
          - bash
          - "{{ role_path }}/files/build-wheel.sh"
          - "{{ vmtune_checkout }}"
          - "{{ vmtune_collected }}/wheels"
          - "{{ 'check' if ansible_check_mode else 'build' }}"
      register: vmtune_build
      changed_when: "'Building' in vmtune_build.stderr"
      check_mode: false
      run_once: true
      when: vmtune_source == ''

    - name: Take the checksum of the given wheel
      ansible.builtin.stat:
        path: "{{ vmtune_source | realpath }}"
        get_mime: false
        get_attributes: false
      register: vmtune_given_wheel
      when: vmtune_source != '' and not vmtune_source_is_url

    - name: Make the folders for what is collected
      ansible.builtin.file:
        path: "{{ vmtune_collected }}/{{ item }}"
        state: directory
        mode: "0750"
      loop: [hosts, audits]
      run_once: true
