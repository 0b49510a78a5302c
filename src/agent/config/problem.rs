//! What can be wrong with the settings.

use std::fmt;

use crate::agent::{Error, ErrorKind};

/// A setting that was not taken as given.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Problem {
    message: String,
    is_in_code: bool,
}

impl Problem {
    pub(super) fn in_code(message: String) -> Self {
        Self { message, is_in_code: true }
    }

    pub(super) fn warning(message: String) -> Self {
        Self { message, is_in_code: false }
    }

    /// A bad value given to the builder is an error for its caller. The rest are warnings.
    pub(crate) fn refuse_those_in_code(problems: &[Self]) -> Result<(), Error> {
        let errors = problems.iter().filter(|problem| problem.is_in_code);
        let errors: Vec<_> = errors.map(|problem| problem.message.as_str()).collect();
        if errors.is_empty() {
            Ok(())
        } else {
            Err(Error::new(ErrorKind::Config, errors.join("; ")))
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}
