//! Why a job fails, with the status codes of groth16.h.

pub struct Error {
    pub status: Status,
    pub cause: String,
}

#[derive(Clone, Copy)]
pub enum Status {
    /// The vanilla proof can be read, and proves nothing.
    Rejected = 1,
    Malformed = 2,
    Fault = 5,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn new(status: Status, cause: impl ToString) -> Self {
        Self { status, cause: cause.to_string() }
    }
}

/// Filecoin's crates are given only what has been checked, so their errors are faults.
impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        Self::new(Status::Fault, format!("{error:#}"))
    }
}

/// Says which part of the vanilla proof an error is about.
pub trait Within {
    fn within(self, part: impl FnOnce() -> String) -> Self;
}

impl<T> Within for Result<T> {
    fn within(self, part: impl FnOnce() -> String) -> Self {
        self.map_err(|error| Error::new(error.status, format!("{}: {}", part(), error.cause)))
    }
}

/// `require!(Status, condition, "cause", ...)` returns that error unless the condition holds.
macro_rules! require {
    ($status:ident, $condition:expr, $($cause:tt)+) => {
        if !$condition {
            let status = $crate::error::Status::$status;
            return Err($crate::error::Error::new(status, format!($($cause)+)));
        }
    };
}
pub(crate) use require;

pub fn require_count<T>(what: &str, found: &[T], expected: usize) -> Result<()> {
    let found = found.len();
    require!(Malformed, found == expected, "it has {found} {what}, and needs {expected}");
    Ok(())
}
