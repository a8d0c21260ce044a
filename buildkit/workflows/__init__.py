"""The daily loop: what is done with builds, as opposed to making one."""
