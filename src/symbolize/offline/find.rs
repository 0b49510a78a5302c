//! Choosing the files that stand for an image of a stored profile.

use std::io;
use std::path::{Path, PathBuf};

use super::layout::start_by_size;
use super::report::{ImageReport, Outcome};
use crate::image::{BuildId, ElfFile, Search};
use crate::profile::{Mapping, Profile};
use crate::symbolize::inputs::ImageFiles;

/// An image as a profile describes it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct ImageSpec {
    pub path: String,
    pub build_id: Option<BuildId>,
    /// Tells builds apart that have no id.
    code_size: Option<u64>,
}

impl ImageSpec {
    /// `None` for memory that comes from no image.
    pub(super) fn of(profile: &Profile, mapping: &Mapping) -> Option<Self> {
        let path = profile.string(mapping.filename);
        let path = path.strip_suffix(" (deleted)").unwrap_or(path).to_owned();
        let build_id = BuildId::from_hex(profile.string(mapping.build_id));
        let size = mapping.memory_limit.wrapping_sub(mapping.memory_start);
        let code_size = build_id.is_none().then_some(size);
        (build_id.is_some() || !path.is_empty()).then_some(Self { path, build_id, code_size })
    }
}

#[derive(Default)]
pub(super) struct Finder {
    pub search: Search,
    pub fetch: Option<Fetch>,
}

type Fetch = Box<dyn FnMut(&str) -> io::Result<Option<PathBuf>> + Send>;

/// Why no file will do.
type Failure = (Outcome, String);

impl Finder {
    pub(super) fn find(
        &mut self,
        wanted: &ImageSpec,
        mapping: &Mapping,
    ) -> (ImageReport, Option<ImageFiles>) {
        let path = Path::new(&wanted.path);
        let image = match &wanted.build_id {
            Some(id) => self.with_build_id(path, id),
            None => self.with_name(path, mapping),
        };
        let mut files = image.map(|image| {
            let search = || self.search.debug_file(&image, path, None);
            ImageFiles { debug: (!image.has_dwarf()).then(search).flatten(), image }
        });
        let lacks_dwarf = !files.as_ref().is_ok_and(|files| files.dwarf().is_some());
        let fetched =
            wanted.build_id.as_ref().filter(|_| lacks_dwarf).and_then(|id| self.fetch(id));
        let mut remark = None;
        match (fetched, &mut files) {
            (Some(Ok(file)), Ok(files)) => files.debug = Some(file),
            (Some(Ok(image)), Err(_)) => files = Ok(ImageFiles { image, debug: None }),
            (Some(Err(reason)), _) => remark = Some(reason),
            (None, _) => {}
        }
        let (outcome, detail) = files.as_ref().map_or_else(Failure::clone, |files| {
            let source = files.debug.as_ref().unwrap_or(&files.image).path.display();
            (Outcome::Stripped, format!("from {source}"))
        });
        let mut report = ImageReport::new(&wanted.path, wanted.build_id.as_ref(), outcome, detail);
        remark.inspect(|remark| report.remark(remark));
        (report, files.ok())
    }

    fn fetch(&mut self, id: &BuildId) -> Option<Result<ElfFile, String>> {
        Some(match self.fetch.as_mut()?(&id.to_string()) {
            Ok(Some(place)) => match open(&place) {
                Ok(file) if file.build_id.as_ref() == Some(id) => Ok(file),
                Ok(_) => Err(format!("the download {} is of another build", place.display())),
                Err((_, reason)) => Err(reason),
            },
            Ok(None) => Err("no server has it".into()),
            Err(error) => Err(error.to_string()),
        })
    }

    /// Any file of the build will do. One with code is best, since it also names PLT stubs.
    fn with_build_id(&self, path: &Path, id: &BuildId) -> Result<ElfFile, Failure> {
        let mut named = vec![self.search.local(path), path.to_owned()];
        named.extend_from_slice(self.search.same_named(path));
        let mut failure = missing(&named[0]);
        let mut without_code = None;
        let places = named.iter().cloned().chain(self.search.by_build_id(id));
        for (index, place) in places.enumerate() {
            // The file at the same path of this machine is no evidence against the archive's.
            let is_evidence = failure.0 == Outcome::Missing && index != 1;
            match open(&place) {
                Ok(file) if file.build_id.as_ref() != Some(id) && is_evidence => {
                    let other = file.build_id.as_ref().map_or("none".into(), BuildId::to_string);
                    let reason = format!("{} has build id {other}, not {id}", place.display());
                    failure = (Outcome::Mismatched, reason);
                }
                Ok(file) if file.build_id.as_ref() != Some(id) => {}
                Ok(file) if file.section(".text").is_some() => return Ok(file),
                Ok(file) => drop(without_code.get_or_insert(file)),
                Err(error) if is_evidence && error.0 != Outcome::Missing => failure = error,
                Err(_) => {}
            }
        }
        without_code.ok_or(failure)
    }

    /// The file at the recorded path, or else the only one of that name in the extra folders. The
    /// size of its code is all that can be checked.
    fn with_name(&self, path: &Path, mapping: &Mapping) -> Result<ElfFile, Failure> {
        let checked = |place: &PathBuf| {
            let other_size = || format!("the code of {} has another size", place.display());
            let file = Some(open(place)?).filter(|file| start_by_size(file, mapping).is_some());
            file.ok_or_else(|| (Outcome::Mismatched, other_size()))
        };
        let mut failure = match checked(&self.search.local(path)) {
            Ok(file) => return Ok(file),
            Err(failure) => failure,
        };
        let mut fitting: Vec<ElfFile> = Vec::new();
        for place in self.search.same_named(path) {
            match checked(place) {
                Ok(file) if fitting.iter().any(|known| known.version == file.version) => {}
                Ok(file) => fitting.push(file),
                Err(error) if failure.0 == Outcome::Missing => failure = error,
                Err(_) => {}
            }
            if let [first, second] = &fitting[..] {
                let (first, second) = (first.path.display(), second.path.display());
                let reason = format!("there is no build id to choose between {first} and {second}");
                return Err((Outcome::Ambiguous, reason));
            }
        }
        fitting.pop().ok_or(failure)
    }
}

fn open(place: &Path) -> Result<ElfFile, Failure> {
    ElfFile::open(place).map_err(|error| match error.is_missing() {
        true => missing(place),
        false => (Outcome::Unreadable, format!("{}: {error}", place.display())),
    })
}

fn missing(place: &Path) -> Failure {
    (Outcome::Missing, format!("not at {} nor in a debug folder", place.display()))
}
