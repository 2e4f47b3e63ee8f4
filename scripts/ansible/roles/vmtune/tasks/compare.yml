---
- name: Measure
  block:
    - name: Run the comparison
      ansible.builtin.command:
        argv: >-
          {{ [vmtune_program, 'compare', '--connect', vmtune_connect, '--output', vmtune_home ~ '/results.json']
             + vmtune_planning + vmtune_compare_options }}
      changed_when: true
      throttle: "{{ vmtune_compare_at_once }}"

  # A failed gate has its results too, and an interrupted run its finished rounds.
  always:
    - name: Collect the results
      ansible.builtin.fetch:
        src: "{{ vmtune_home }}/results.json"
        dest: "{{ vmtune_collected }}/results/{{ vmtune_file_name }}"
        flat: true
        fail_on_missing: false
