//! What tells one build of an image from another.

use std::fmt;

/// The bytes of a GNU build-id note. It displays as lower-case hex, as profiles store it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct BuildId(pub Box<[u8]>);

impl fmt::Display for BuildId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}
