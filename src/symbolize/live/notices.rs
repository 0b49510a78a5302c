//! What the user is told about symbols, each thing once.

use std::collections::HashSet;
use std::path::Path;

use crate::image::ImageError;

/// A host that loads endless libraries must not fill its log through us.
const MAX_NOTICES: usize = 32;

#[derive(Default)]
pub(super) struct Notices {
    told: HashSet<String>,
    untaken: Vec<String>,
}

impl Notices {
    pub(super) fn stripped(&mut self, program: &Path) {
        self.tell(format!(
            "{} is stripped, so profiles show addresses in place of function names. In \
             Cargo.toml, under [profile.release], set `strip = \"debuginfo\"` for names, or \
             `strip = false` and `debug = \"limited\"` for lines too. Or set \
             PILOTLIGHT_SYMBOLS=none, and resolve profiles later with `pilotlight symbolize`",
            program.display()
        ));
    }

    pub(super) fn unreadable(&mut self, image: &Path, error: &ImageError) {
        self.tell(format!("no function names for {}: {error}", image.display()));
    }

    pub(super) fn degraded(&mut self, image: &Path, error: &ImageError) {
        let image = image.display();
        self.tell(match error {
            ImageError::TooLarge => format!(
                "falling back from `full` symbols to `names` for {image}: its debug info does not \
                 fit the memory budget. Raise PILOTLIGHT_MEMORY_BUDGET for lines and inlined frames"
            ),
            _ => format!("some symbols of {image} are left out: {error}"),
        });
    }

    pub(super) fn take(&mut self) -> Vec<String> {
        std::mem::take(&mut self.untaken)
    }

    fn tell(&mut self, notice: String) {
        if self.told.len() < MAX_NOTICES && self.told.insert(notice.clone()) {
            self.untaken.push(notice);
        }
    }
}
