"""Side effects: libvirt, lab guests and reversible host changes."""
