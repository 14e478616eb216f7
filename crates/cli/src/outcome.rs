//! Exit statuses.

use amdmem::ErrorKind;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Success = 0,
    No = 1,
    BadInput = 2,
    NoGpu = 3,
}

impl Status {
    pub fn answer(yes: bool) -> Self {
        if yes { Self::Success } else { Self::No }
    }
}

#[derive(Debug)]
pub struct Failure {
    pub status: Status,
    pub message: String,
}

pub type Outcome<T = Status> = Result<T, Failure>;

impl Failure {
    pub fn bad_input(message: impl Into<String>) -> Self {
        Self { status: Status::BadInput, message: message.into() }
    }
}

impl From<amdmem::Error> for Failure {
    fn from(error: amdmem::Error) -> Self {
        let status = match error.kind() {
            ErrorKind::InvalidInput | ErrorKind::NoSuchDevice | ErrorKind::Io => Status::BadInput,
            _ => Status::NoGpu,
        };
        Self { status, message: error.to_string() }
    }
}
