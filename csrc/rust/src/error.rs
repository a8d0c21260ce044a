use std::ffi::CStr;
use std::fmt;

use crate::sys;

/// The C API's statuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The answer is no: an invalid proof, witness or key point.
    Rejected,
    /// A file or argument cannot be read, or does not fit the key.
    BadInput,
    /// CUDA was asked for, and is not compiled in or has no usable GPU.
    Unavailable,
    /// On the host or the device.
    OutOfMemory,
    /// The GPU or the system failed.
    Fault,
}

/// What went wrong with what, and the next step.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Error {
    pub kind: ErrorKind,
    pub subject: String,
    pub cause: String,
    pub fix: String,
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let subject = if self.subject.is_empty() { "an argument" } else { &self.subject };
        write!(out, "{subject}\n  cause: {}\n  fix:   {}", self.cause, self.fix)
    }
}

impl std::error::Error for Error {}

pub(crate) fn bad_input(subject: &str, cause: &str, fix: &str) -> Error {
    let (subject, cause, fix) = (subject.into(), cause.into(), fix.into());
    Error { kind: ErrorKind::BadInput, subject, cause, fix }
}

/// Call it on the thread that got `status`, before any other call of the library.
pub(crate) fn check(status: sys::g16_status) -> Result<(), Error> {
    let kind = match status {
        0 => return Ok(()),
        1 => ErrorKind::Rejected,
        2 => ErrorKind::BadInput,
        3 => ErrorKind::Unavailable,
        4 => ErrorKind::OutOfMemory,
        _ => ErrorKind::Fault,
    };
    // SAFETY: the three strings stay valid until this thread's next call.
    let [subject, cause, fix] = unsafe {
        let last = &*sys::g16_last_error();
        [last.subject, last.cause, last.fix].map(|s| CStr::from_ptr(s).to_string_lossy().into())
    };
    Err(Error { kind, subject, cause, fix })
}
