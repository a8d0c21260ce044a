"""The only readers and writers of ELF files, archives, fatbins and our notes."""
