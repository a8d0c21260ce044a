//! Lets a Rust program or library report the fingerprint that `buildkit inspect` prints for it.
//!
//! The value is read at run time from the note that buildkit fills in after the link, so it cannot
//! be newer than the code around it. Copy this file into a crate; it is for x86-64 and AArch64 Linux.

use std::convert::TryInto;
use std::ptr::NonNull;

const PT_LOAD: u32 = 1;
const PT_NOTE: u32 = 4;
const LINK_NOTE: usize = 0x4b4e_494c;

#[repr(C)]
struct Segment {
    kind: u32,
    _flags: u32,
    offset: usize,
    address: usize,
    _physical_address: usize,
    _file_size: usize,
    size: usize,
    align: usize,
}

/// 64 hex digits, or `None` if the link did not happen under `buildkit run`.
pub fn fingerprint() -> Option<String> {
    let digest = notes()?.into_iter().find_map(link_note)?;
    let is_filled = digest.iter().any(|&byte| byte != 0);
    is_filled.then(|| digest.iter().map(|byte| format!("{:02x}", byte)).collect())
}

/// The note segments of the module that holds this code.
fn notes() -> Option<Vec<&'static [u8]>> {
    let header = module_header()?.as_ptr() as usize;
    // SAFETY: the loader keeps a module's headers and segments mapped while its code can run.
    unsafe {
        let table = header + *((header + 32) as *const usize);
        let count = *((header + 56) as *const u16);
        let segments = std::slice::from_raw_parts(table as *const Segment, count.into());
        let first = segments.iter().find(|each| each.kind == PT_LOAD)?;
        let bias = header.wrapping_sub(first.address - first.offset);
        let notes = segments.iter().filter(|each| each.kind == PT_NOTE && each.align <= 4);
        let bytes = |each: &Segment| {
            std::slice::from_raw_parts(bias.wrapping_add(each.address) as *const u8, each.size)
        };
        Some(notes.map(bytes).collect())
    }
}

fn module_header() -> Option<NonNull<u8>> {
    let header: *mut u8;
    // The linker points `__ehdr_start` at the ELF header of whichever module this ends up in.
    // SAFETY: these instructions only compute an address.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("lea {}, [rip + __ehdr_start]", out(reg) header);
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("adrp {0}, __ehdr_start", "add {0}, {0}, :lo12:__ehdr_start", out(reg) header);
    }
    NonNull::new(header)
}

fn link_note(mut notes: &[u8]) -> Option<&[u8]> {
    let padded = |size: usize| (size + 3) & !3;
    loop {
        let word =
            |at: usize| Some(u32::from_ne_bytes(notes.get(at..at + 4)?.try_into().ok()?) as usize);
        let (name_size, size, kind) = (word(0)?, word(4)?, word(8)?);
        let payload = 12 + padded(name_size);
        if kind == LINK_NOTE && notes.get(12..12 + name_size)? == b"buildkit\0" {
            // The payload of every version starts with a 4-byte version, then the fingerprint.
            return notes.get(payload + 4..payload + 36);
        }
        notes = notes.get(payload + padded(size)..)?;
    }
}
