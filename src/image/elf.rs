//! A 64-bit little-endian ELF file: its headers in memory, the rest read on demand.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use object::elf::{self, FileHeader64, ProgramHeader64, SectionHeader64};
use object::read::elf::{ProgramHeader as _, SectionHeader as _};
use object::{LittleEndian as LE, Pod};

use super::contents::{Contents, FileVersion};
use super::descriptor::Descriptor;
use super::{BuildId, ElfAddress, FileOffset, ImageError, Result};

/// Linked images have a few dozen sections, with short names and a few small notes. These bounds
/// keep a damaged header from costing much memory.
const MAX_SECTIONS: u64 = 1 << 16;
const MAX_NAME_BYTES: usize = 64;
const MAX_TABLE_BYTES: u64 = 1 << 20;

/// A `PT_LOAD` program header.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Segment {
    pub address: ElfAddress,
    pub offset: FileOffset,
    /// The bytes that come from the file.
    pub size: u64,
    pub executable: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Section {
    pub name: Box<str>,
    pub address: ElfAddress,
    pub offset: FileOffset,
    /// The size in the file, so before decompression.
    pub size: u64,
    /// False for `.bss`, and for the code of a separate debug file.
    pub has_bytes: bool,
    pub executable: bool,
    pub compressed: bool,
    /// The index of the section that this one refers to, such as a symbol table's strings.
    pub link: usize,
    /// The size of an entry if the section is a table, and else 0.
    pub entry_size: u64,
}

/// The instruction set of an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cpu {
    X86_64,
    Aarch64,
    Other,
}

#[derive(Debug)]
pub(crate) struct ElfFile {
    /// Where its debug files are looked for. Empty if it came from bytes.
    pub path: PathBuf,
    pub(super) contents: Contents,
    /// As it was when it was opened.
    pub version: FileVersion,
    pub cpu: Cpu,
    pub segments: Vec<Segment>,
    /// By index. There are none in a file whose section headers were stripped.
    pub sections: Arc<[Section]>,
    pub build_id: Option<BuildId>,
}

/// A file that was open, and can be opened again as long as it stays the same.
pub(crate) struct ClosedFile(PathBuf, FileVersion);

impl ClosedFile {
    pub(crate) fn open(&self) -> Result<ElfFile> {
        Some(ElfFile::open(&self.0)?).filter(|it| it.version == self.1).ok_or(ImageError::Changed)
    }
}

impl ElfFile {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        Self::parse(Contents::file(Descriptor::open(path)?.into())?, path.to_owned())
    }

    pub(crate) fn from_bytes(bytes: impl Into<Box<[u8]>>) -> Result<Self> {
        Self::parse(Contents::Bytes(bytes.into()), PathBuf::new())
    }

    /// The same file as it is now, through the same descriptor.
    #[cfg(sampling)]
    pub(crate) fn reopen(&self) -> Result<Self> {
        let Contents::File(descriptor, _) = &self.contents else { return Err(ImageError::Changed) };
        let (contents, path) = (Contents::file(descriptor.clone())?, self.path.clone());
        if contents.version() != self.version {
            return Self::parse(contents, path);
        }
        let (segments, sections) = (self.segments.clone(), self.sections.clone());
        Ok(Self { path, contents, segments, sections, build_id: self.build_id.clone(), ..*self })
    }

    pub(super) fn parse(contents: Contents, path: PathBuf) -> Result<Self> {
        let start = contents.read(FileOffset(0), contents.version().size.min(6))?;
        match start.strip_prefix(b"\x7fELF") {
            Some([2, 1]) => {}
            Some([_, _]) => return Err(ImageError::Unsupported),
            _ => return Err(ImageError::NotElf),
        }
        let header = read_table::<FileHeader64<LE>>(&contents, 0, 1)?[0];
        let programs: Vec<ProgramHeader64<LE>> =
            read_table(&contents, header.e_phoff.get(LE), header.e_phnum.get(LE).into())?;
        let segments = programs
            .iter()
            .filter(|program| program.p_type(LE) == elf::PT_LOAD)
            .map(|program| Segment {
                address: ElfAddress(program.p_vaddr(LE)),
                offset: FileOffset(program.p_offset(LE)),
                size: program.p_filesz(LE),
                executable: program.p_flags(LE).contains(elf::PF_X),
            })
            .collect();
        let sections: Arc<[_]> = read_sections(&contents, &header)?.into();

        // The program headers of a separate debug file can point at bytes that it does not have.
        let note_sections = sections
            .iter()
            .filter(|section| &*section.name == ".note.gnu.build-id" && section.has_bytes)
            .map(|section| (section.offset, section.size, 4));
        let note_segments = programs
            .iter()
            .filter(|program| program.p_type(LE) == elf::PT_NOTE)
            .map(|note| (FileOffset(note.p_offset(LE)), note.p_filesz(LE), note.p_align(LE)));
        let build_id = note_sections.chain(note_segments).take(16).find_map(|(at, size, align)| {
            BuildId::from_notes(&contents.read(at, size.min(MAX_TABLE_BYTES)).ok()?, align)
        });
        let cpu = match header.e_machine.get(LE) {
            elf::EM_X86_64 => Cpu::X86_64,
            elf::EM_AARCH64 => Cpu::Aarch64,
            _ => Cpu::Other,
        };
        Ok(Self { path, version: contents.version(), contents, cpu, segments, sections, build_id })
    }

    /// The section of that name, if the file holds bytes for it.
    pub(crate) fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|found| &*found.name == name && found.has_bytes && found.size > 0)
    }

    pub(crate) fn has_dwarf(&self) -> bool {
        self.section(".debug_info").or_else(|| self.section(".zdebug_info")).is_some()
    }

    pub(crate) fn has_symbol_table(&self) -> bool {
        self.section(".symtab").is_some()
    }

    pub(crate) fn closed(&self) -> ClosedFile {
        ClosedFile(self.path.clone(), self.version)
    }

    /// Fails, before it allocates, if the bytes do not lie within the file.
    pub(crate) fn read(&self, offset: FileOffset, len: u64) -> Result<Vec<u8>> {
        self.contents.read(offset, len)
    }
}

fn read_table<T: Pod>(contents: &Contents, offset: u64, count: u64) -> Result<Vec<T>> {
    let bytes = contents.read(FileOffset(offset), count * size_of::<T>() as u64)?;
    let table =
        object::slice_from_all_bytes(&bytes).map_err(|()| ImageError::Damaged("headers"))?;
    Ok(table.to_vec())
}

fn read_sections(contents: &Contents, header: &FileHeader64<LE>) -> Result<Vec<Section>> {
    let table = header.e_shoff.get(LE);
    if table == 0 {
        return Ok(Vec::new());
    }
    // A count or an index too large for the file header is kept in the first section header.
    let first = read_table::<SectionHeader64<LE>>(contents, table, 1)?[0];
    let count = match header.e_shnum.get(LE) {
        0 => first.sh_size(LE),
        count => count.into(),
    };
    let names = match header.e_shstrndx.get(LE) {
        elf::SHN_XINDEX => first.sh_link(LE) as usize,
        index => index.0.into(),
    };
    if count > MAX_SECTIONS {
        return Err(ImageError::Damaged("section count"));
    }
    let headers: Vec<SectionHeader64<LE>> = read_table(contents, table, count)?;
    let names = headers.get(names).ok_or(ImageError::Damaged("section names"))?;
    let names =
        contents.read(FileOffset(names.sh_offset(LE)), names.sh_size(LE).min(MAX_TABLE_BYTES))?;
    let section = |header: &SectionHeader64<LE>| {
        let name = names.get(header.sh_name(LE) as usize..).unwrap_or_default();
        let len = name.iter().take(MAX_NAME_BYTES).take_while(|&&byte| byte != 0).count();
        let flags = header.sh_flags(LE);
        Section {
            name: String::from_utf8_lossy(&name[..len]).into(),
            address: ElfAddress(header.sh_addr(LE)),
            offset: FileOffset(header.sh_offset(LE)),
            size: header.sh_size(LE),
            has_bytes: header.sh_type(LE) != elf::SHT_NOBITS,
            executable: flags.contains(elf::SHF_EXECINSTR),
            compressed: flags.contains(elf::SHF_COMPRESSED),
            link: header.sh_link(LE) as usize,
            entry_size: header.sh_entsize(LE),
        }
    };
    Ok(headers.iter().map(section).collect())
}
