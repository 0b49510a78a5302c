//! What can be wrong with the settings.

use std::fmt;

use crate::agent::{Error, ErrorKind};

/// A setting that was not taken as given.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Problem {
    /// A bad value given to the builder, which is an error for its caller.
    InCode(String),
    Warning(String),
}

impl Problem {
    pub(crate) fn refuse_those_in_code(problems: &[Self]) -> Result<(), Error> {
        let errors = problems.iter().filter(|problem| matches!(problem, Self::InCode(_)));
        let message = errors.map(Self::to_string).reduce(|all, next| all + "; " + &next);
        message.map_or(Ok(()), |message| Err(Error::new(ErrorKind::Config, message)))
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::InCode(message) | Self::Warning(message)) = self;
        formatter.write_str(message)
    }
}
