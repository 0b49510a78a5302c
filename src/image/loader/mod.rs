//! Follows which images the dynamic loader has mapped.

mod change;
mod listing;
mod maps;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

pub(crate) use change::Change;
pub(crate) use listing::copy_from_memory;
pub(super) use listing::map_file;
use listing::{Counters, Listed, LoadMark};

use super::{ImageId, ImageKind, LoadedImage, RuntimeAddress};
use crate::os::process::auxiliary;

#[derive(Default)]
pub(crate) struct Loader {
    counters: Option<Counters>,
    /// In the loader's order: the executable first, the latest load last.
    images: Vec<Arc<LoadedImage>>,
    marks: Vec<LoadMark>,
}

impl Loader {
    /// What has changed since the last call, if anything. When nothing has, it costs next to nothing.
    pub(crate) fn poll(&mut self) -> Option<Change> {
        if self.counters == Some(listing::counters()) {
            return None;
        }
        let (counters, listed) = listing::list();
        let before =
            std::mem::replace(&mut self.marks, listed.iter().filter_map(|it| it.mark).collect());
        let is_old = |listed: &&Listed| listed.mark.is_some_and(|mark| before.contains(&mark));
        let stayed: Vec<_> = listed.iter().filter(is_old).map(|listed| listed.bias).collect();
        let files = maps::read();
        // If the loader has moved on meanwhile, the kernel may show another library at that address.
        let is_current = listing::counters() == counters;
        let files_for =
            |it: &Listed| if is_current || !it.name.starts_with(b"/") { &files[..] } else { &[] };
        let images: Vec<_> = (listed.into_iter().enumerate())
            .filter_map(|(place, listed)| {
                let files = files_for(&listed);
                describe(listed, place == 0, files)
            })
            .map(|image| self.known_or_new(image))
            .collect();
        let loads = self.counters.map_or(0, |before| counters.loads.wrapping_sub(before.loads));
        // The loader itself comes after what the program was linked with, which is never unloaded;
        // and this code's own image is pinned.
        let anchors = [auxiliary(libc::AT_BASE), describe as fn(_, _, _) -> _ as usize as u64];
        let permanent = images.iter().rposition(|image| {
            image.bias.0 == anchors[0] || image.has_code_at(RuntimeAddress(anchors[1]))
        });
        let has_stayed =
            |at: usize, image: &LoadedImage| Some(at) <= permanent || stayed.contains(&image.bias);
        let change = Change::between(&self.images, images, loads, has_stayed);
        self.counters = Some(counters);
        self.images.clone_from(&change.images);
        Some(change)
    }

    fn known_or_new(&self, mut image: LoadedImage) -> Arc<LoadedImage> {
        let same = |known: &&Arc<LoadedImage>| {
            (known.bias, &known.build_id, &known.segments)
                == (image.bias, &image.build_id, &image.segments)
                && (known.inode == image.inode || image.inode.is_none())
        };
        self.images.iter().find(same).cloned().unwrap_or_else(|| {
            image.id = ImageId::next();
            Arc::new(image)
        })
    }
}

/// `None` for an image with no code.
fn describe(listed: Listed, is_first: bool, files: &[maps::MappedFile]) -> Option<LoadedImage> {
    let mut image = LoadedImage {
        id: ImageId(0),
        kind: if is_first { ImageKind::Executable } else { ImageKind::Library },
        path: OsStr::from_bytes(&listed.name).into(),
        build_id: listed.build_id,
        inode: None,
        bias: listed.bias,
        segments: listed.segments,
        eh_frame_hdr: listed.eh_frame_hdr,
    };
    let code = image.code().next()?.0.start;
    let vdso = RuntimeAddress(auxiliary(libc::AT_SYSINFO_EHDR));
    if image.has_code_at(vdso) {
        image.kind = ImageKind::Vdso(listing::copy_vdso(vdso));
        image.path = "[vdso]".into();
    } else if let Some(file) = maps::file_at(files, code) {
        image.path.clone_from(&file.path);
        image.inode = Some(file.inode);
    } else if is_first {
        image.path = std::env::current_exe().unwrap_or_else(|_| listing::program_name());
    }
    Some(image)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_the_executable_first_and_can_open_every_image() {
        let images = Loader::default().poll().unwrap().images;
        assert_eq!(images[0].kind, ImageKind::Executable);
        assert_eq!(images[0].path, std::env::current_exe().unwrap());
        for image in &images {
            let file = image.open().unwrap_or_else(|e| panic!("{}: {e}", image.path.display()));
            assert_eq!(file.build_id, image.build_id);
        }
    }
}
