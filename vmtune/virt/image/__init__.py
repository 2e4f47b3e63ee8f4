"""What a lab guest boots: the kernel, its modules, the initramfs and the command line."""
