---
- name: Audit the host, and apply the advice if asked
  ansible.builtin.command:
    argv: >-
      {{ [vmtune_program, 'audit', '--connect', vmtune_connect, '--format', 'json', '--fail-on', 'never']
         + (vmtune_applying if vmtune_apply | bool else []) + vmtune_audit_options + vmtune_audited }}
  vars:
    vmtune_applying: "{{ ['--apply', '--dry-run'] if ansible_check_mode else ['--apply'] }}"
    # A guest that was there before may have been retuned since, so its own definition counts.
    vmtune_audited: "{{ ['--'] + vmtune_planned if vmtune_defined else vmtune_planning }}"
    vmtune_defined: "{{ vmtune_existing == vmtune_planned | sort or (vmtune_define | bool and not ansible_check_mode) }}"
  register: vmtune_audit
  changed_when: vmtune_audit.rc < 2 and (vmtune_audit.stdout | from_json).changes | default([]) | length > 0
  check_mode: false

- name: Collect the audit
  ansible.builtin.copy:
    content: "{{ vmtune_audit.stdout }}\n"
    dest: "{{ vmtune_collected }}/audits/{{ vmtune_file_name }}"
    mode: "0640"
  changed_when: false # a reading, like the snapshot
  delegate_to: localhost
  become: false
  when: not ansible_check_mode

- name: Show what the audit found and changed
  ansible.builtin.debug:
    msg:
      found: "{{ vmtune_audit_report.findings | rejectattr('severity', 'eq', 'note') | map(attribute='message') }}"
      changes: "{{ vmtune_audit_report.changes | default([]) }}"
  vars:
    vmtune_audit_report: "{{ vmtune_audit.stdout | from_json }}"
