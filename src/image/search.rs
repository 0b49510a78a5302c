//! Finds the separate debug files of an image, for the live and the offline symbolizer.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::time::Instant;

use super::{BuildId, ElfFile, FileOffset, Reading};
use crate::os::sort;

const SYSTEM_DEBUG_FOLDER: &str = "/usr/lib/debug";
/// A folder that holds more than this is searched only in part.
const MAX_LISTED: usize = 200_000;

/// The default looks where gdb does: beside the image, and in the system's debug folder.
#[derive(Debug, Default)]
pub(crate) struct Search {
    /// A copy of the profiled machine's files, which stands in for `/`.
    pub root: Option<PathBuf>,
    /// Searched at any depth. A file may stand for a folder that holds only it.
    folders: Vec<PathBuf>,
    by_name: OnceCell<HashMap<OsString, Vec<PathBuf>>>,
    by_build_id: OnceCell<HashMap<BuildId, Vec<PathBuf>>>,
}

impl Search {
    pub(crate) fn add_folder(&mut self, folder: PathBuf) {
        self.folders.push(folder);
        (self.by_name, self.by_build_id) = Default::default();
    }

    /// Where a path of the profiled machine is on this one.
    pub(crate) fn local(&self, path: &Path) -> PathBuf {
        self.root.as_ref().map_or_else(|| path.to_owned(), |root| under(root, path))
    }

    /// The files in the extra folders that have the same name as `path`.
    pub(crate) fn same_named(&self, path: &Path) -> &[PathBuf] {
        let found = path.file_name().and_then(|name| self.listing().get(name));
        found.map_or(&[], Vec::as_slice)
    }

    /// Places for the files of one build. The extra folders' files are opened, once, only if the
    /// iterator gets that far.
    pub(crate) fn by_build_id(&self, id: &BuildId) -> impl Iterator<Item = PathBuf> {
        let hex = id.to_string();
        let (head, tail) = hex.split_at(2);
        let link = Path::new(".build-id").join(head).join(tail);
        let system = self.local(Path::new(SYSTEM_DEBUG_FOLDER));
        let links = [system].into_iter().chain(self.root.clone()).chain(self.folders.clone());
        links
            .flat_map(move |base| [with_suffix(&base.join(&link), ".debug"), base.join(&link)])
            .chain([id].into_iter().filter_map(|id| self.builds().get(id)).flatten().cloned())
    }

    /// The separate debug file of `image`, which was run as `path`. One with DWARF wins over one
    /// with only a symbol table. No checksum is taken after `deadline`.
    pub(crate) fn debug_file(
        &self,
        image: &ElfFile,
        path: &Path,
        deadline: Option<Instant>,
    ) -> Option<ElfFile> {
        let (home, link) = (&image.path, debug_link(image));
        let mut places = Vec::new();
        let own_name = with_suffix(Path::new(home.file_name().unwrap_or_default()), ".debug");
        for name in link.iter().map(|(name, _)| name).chain([&own_name]) {
            let system = under(Path::new(SYSTEM_DEBUG_FOLDER), path).with_file_name(name);
            places.push(home.with_file_name(name));
            places.push(home.with_file_name(".debug").join(name));
            places.push(self.local(&system));
            places.extend_from_slice(self.same_named(name));
        }
        let belongs = |file: &ElfFile| match (image.build_id.as_ref(), &link) {
            (Some(id), _) => file.build_id.as_ref() == Some(id),
            (None, Some((_, crc))) => crc32(file, &Reading::new(deadline)) == Some(*crc),
            (None, None) => false,
        };
        let by_id = image.build_id.iter().flat_map(|id| self.by_build_id(id));
        let mut names_only = None;
        for file in opened(places.into_iter().chain(by_id)) {
            if file.has_dwarf() && belongs(&file) {
                return Some(file);
            } else if names_only.is_none() && file.has_symbol_table() && belongs(&file) {
                names_only = Some(file);
            }
        }
        names_only
    }

    /// The file into which `dwz` moved what `debug` shares with others.
    pub(crate) fn supplement(&self, debug: &ElfFile) -> Option<ElfFile> {
        let (name, id) = read_link(debug, ".gnu_debugaltlink").filter(|(_, id)| !id.is_empty())?;
        let id = BuildId(id.into());
        let named =
            if name.has_root() { self.local(&name) } else { debug.path.with_file_name(name) };
        opened([named].into_iter().chain(self.by_build_id(&id)))
            .find(|file| file.build_id.as_ref() == Some(&id))
    }

    /// The packages of split DWARF that may belong to an image whose files are at `image_paths`.
    pub(crate) fn packages(&self, image_paths: &[&Path]) -> impl Iterator<Item = ElfFile> {
        let beside = Vec::from_iter(image_paths.iter().map(|home| with_suffix(home, ".dwp")));
        let elsewhere = beside.iter().flat_map(|place| self.same_named(place));
        let mut places = Vec::from_iter(beside.iter().chain(elsewhere).cloned());
        let mut seen = HashSet::new();
        places.retain(|place| seen.insert(place.clone()));
        opened(places.into_iter())
    }

    /// The files that may be the `.dwo` which the compiler wrote to `path`.
    pub(crate) fn split_objects(
        &self,
        path: &Path,
        image_paths: &[&Path],
    ) -> impl Iterator<Item = ElfFile> {
        let name = path.file_name().unwrap_or_default();
        let mut places = vec![self.local(path)];
        for home in image_paths {
            // Cargo leaves them in `deps`, and links the program one folder up.
            places.extend([home.with_file_name(name), home.with_file_name("deps").join(name)]);
        }
        places.extend_from_slice(self.same_named(path));
        opened(places.into_iter())
    }

    fn listing(&self) -> &HashMap<OsString, Vec<PathBuf>> {
        self.by_name.get_or_init(|| {
            let mut files: HashMap<_, Vec<_>> = HashMap::new();
            for file in self.folders.iter().flat_map(|folder| files_under(folder)) {
                files.entry(file.file_name().unwrap_or_default().into()).or_default().push(file);
            }
            files
        })
    }

    fn builds(&self) -> &HashMap<BuildId, Vec<PathBuf>> {
        self.by_build_id.get_or_init(|| {
            let mut files: Vec<_> = self.listing().values().flatten().cloned().collect();
            sort::by(&mut files, Ord::cmp);
            let mut builds: HashMap<_, Vec<_>> = HashMap::new();
            for file in opened(files.into_iter()) {
                if let Some(id) = file.build_id {
                    builds.entry(id).or_default().push(file.path);
                }
            }
            builds
        })
    }
}

#[cfg(sampling)]
impl ElfFile {
    /// Whether it is a compressed debug file of the kind that distributions install.
    pub(crate) fn is_compressed_system_file(&self) -> bool {
        self.path.starts_with(SYSTEM_DEBUG_FOLDER) && self.sections.iter().any(|it| it.compressed)
    }
}

/// The file name and the checksum in `.gnu_debuglink`.
fn debug_link(image: &ElfFile) -> Option<(PathBuf, u32)> {
    let (name, rest) = read_link(image, ".gnu_debuglink")?;
    Some((name.file_name()?.into(), u32::from_le_bytes(*rest.last_chunk()?)))
}

/// Splits a section into the path that it starts with and the bytes after it.
fn read_link(file: &ElfFile, section: &str) -> Option<(PathBuf, Vec<u8>)> {
    let section = file.section(section)?;
    let bytes = file.read(section.offset, section.size.min(8192)).ok()?;
    let end = bytes.iter().position(|&byte| byte == 0)?;
    Some((String::from_utf8_lossy(&bytes[..end]).into_owned().into(), bytes[end + 1..].to_vec()))
}

fn crc32(file: &ElfFile, reading: &Reading) -> Option<u32> {
    let mut stream = flate2::CrcReader::new(reading.stream(file, FileOffset(0), file.version.size));
    io::copy(&mut stream, &mut io::sink()).ok().map(|_| stream.crc().sum())
}

fn opened(places: impl Iterator<Item = PathBuf>) -> impl Iterator<Item = ElfFile> {
    places.filter_map(|place| ElfFile::open(&place).ok())
}

/// Links to folders are not followed, since they can form a loop.
fn files_under(top: &Path) -> Vec<PathBuf> {
    if top.is_file() {
        return vec![top.to_owned()];
    }
    let (mut files, mut folders, mut seen) = (Vec::new(), vec![top.to_owned()], 0);
    while let Some(folder) = folders.pop() {
        for entry in folder.read_dir().into_iter().flatten().flatten().take(MAX_LISTED - seen) {
            seen += 1;
            let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
            if is_folder { &mut folders } else { &mut files }.push(entry.path());
        }
    }
    sort::by(&mut files, Ord::cmp);
    files
}

/// `path` as it would be if `root` were `/`: no `..` leads out of it.
fn under(root: &Path, path: &Path) -> PathBuf {
    let mut inside = PathBuf::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => inside.push(name),
            Component::ParentDir => drop(inside.pop()),
            _ => {}
        }
    }
    root.join(inside)
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}
