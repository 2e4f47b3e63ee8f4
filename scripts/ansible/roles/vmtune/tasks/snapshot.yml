---
- name: Read the host
  ansible.builtin.command:
    argv: ["{{ vmtune_program }}", host, --format, json]
  register: vmtune_snapshot
  changed_when: false
  check_mode: false

- name: Collect the snapshot
  ansible.builtin.copy:
    content: "{{ vmtune_snapshot.stdout }}\n"
    dest: "{{ vmtune_collected }}/hosts/{{ vmtune_file_name }}"
    mode: "0640"
  changed_when: false # a reading, with figures such as free huge pages that move by themselves
  delegate_to: localhost
  become: false
  when: not ansible_check_mode
