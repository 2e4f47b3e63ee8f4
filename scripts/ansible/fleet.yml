---
# ansible-playbook -i INVENTORY scripts/ansible/fleet.yml
# The settings are in roles/vmtune/defaults/main.yml, and the manual is docs/fleets.md.
- name: Tune and measure every host
  hosts: all
  gather_facts: false
  become: true
  vars:
    ansible_pipelining: true
  roles:
    - vmtune
