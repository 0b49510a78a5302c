//! The GNU build id, which tells one build of an image from another.

use std::fmt;

use object::LittleEndian as LE;
use object::elf::{ELF_NOTE_GNU, FileHeader64, NT_GNU_BUILD_ID};
use object::read::elf::NoteIterator;

/// The bytes of a GNU build-id note. It displays as lower-case hex, as profiles store it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct BuildId(pub Box<[u8]>);

impl fmt::Display for BuildId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl BuildId {
    /// `None` for text that is empty or is not hexadecimal, such as the build id of Go's linker.
    pub(crate) fn from_hex(text: &str) -> Option<Self> {
        let digit = |byte: u8| char::from(byte).to_digit(16);
        let pairs = text.trim().as_bytes().chunks(2);
        let bytes = pairs.map(|pair| Some((digit(pair[0])? << 4 | digit(*pair.get(1)?)?) as u8));
        bytes.collect::<Option<Box<_>>>().filter(|bytes| !bytes.is_empty()).map(Self)
    }

    /// Finds the build id among the notes of one section or segment, whose alignment is given.
    pub(crate) fn from_notes(notes: &[u8], align: u64) -> Option<Self> {
        let mut notes = NoteIterator::<FileHeader64<LE>>::new(LE, align, notes).ok()?;
        while let Some(note) = notes.next().ok()? {
            if note.name() == ELF_NOTE_GNU && note.n_type(LE) == NT_GNU_BUILD_ID {
                return (!note.desc().is_empty()).then(|| Self(note.desc().into()));
            }
        }
        None
    }
}
