//! Where a service's files go.
//!
//! A process can lose the right to its folder at any time: it drops its privileges, enters a
//! `chroot`, or the folder becomes read-only. So the place is chosen for each write. It is the first
//! of these that the user is not denied:
//!
//! 1. `<folder>/<service>`, in the named folder or else the user's default one as of the start;
//! 2. `<folder>/<service>-<uid>` in the named folder, where another user may have made the first;
//! 3. `<service>` in each default folder of the present user.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use crate::os::user;

/// The folder for snapshots and dumps when `PILOTLIGHT_DIR` names none.
#[cfg(feature = "cli")]
pub(crate) fn users_folder() -> PathBuf {
    Variables::read().default_folders().swap_remove(0)
}

/// Read once: a C library may change the environment under a later read.
#[derive(Debug)]
struct Variables {
    state: Option<PathBuf>,
    home: Option<PathBuf>,
    temporary: Option<PathBuf>,
}

impl Variables {
    fn read() -> Self {
        let [state, home, temporary] = ["XDG_STATE_HOME", "HOME", "TMPDIR"].map(|name| {
            let path = PathBuf::from(env::var_os(name)?);
            (path.is_absolute() && !user::is_privileged_program()).then_some(path)
        });
        Self { state, home, temporary }
    }

    /// Those of the present user, best first. There is always one.
    fn default_folders(&self) -> Vec<PathBuf> {
        let is_own = |home: &&PathBuf| {
            fs::metadata(home).is_ok_and(|found| found.is_dir() && user::owns(&found))
                && !user::is_denied(home)
        };
        let in_home = self.home.iter().filter(is_own).map(|home| home.join(".local/state"));
        let states =
            self.state.iter().cloned().chain(in_home).map(|state| state.join("pilotlight"));
        let system = if cfg!(unix) { "/tmp".into() } else { env::temp_dir() };
        let temporary = self.temporary.iter().chain([&system]);
        states.chain(temporary.map(|it| it.join(format!("pilotlight-{}", user::id())))).collect()
    }
}

/// A folder for one service's files, which need not exist yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct ServiceDir {
    pub(super) path: PathBuf,
    is_default: bool,
}

impl ServiceDir {
    /// The folder that all services share.
    pub(super) fn root(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// Refuses a default folder that someone else prepared, as anyone can in `/tmp`.
    pub(super) fn check_ownership(&self) -> io::Result<()> {
        let root = self.root();
        // A link is followed only if it is the user's own too.
        if !self.is_default
            || user::owns(&fs::symlink_metadata(root)?) && user::owns(&fs::metadata(root)?)
        {
            return Ok(());
        }
        let reason = format!("{} belongs to another user", root.display());
        Err(io::Error::new(io::ErrorKind::PermissionDenied, reason))
    }

    fn is_denied(&self, subfolder: &str) -> bool {
        let folder = self.path.join(subfolder);
        self.check_ownership().is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
            || (folder.ancestors().find(|it| it.exists()))
                .is_some_and(|nearest| nearest.is_dir() && user::is_denied(nearest))
    }
}

#[derive(Debug)]
pub(super) struct ServiceDirs {
    /// Where the files belong.
    pub(super) first: ServiceDir,
    /// The service's name, and that of its folder.
    name: String,
    service: String,
    variables: Variables,
}

impl ServiceDirs {
    pub(super) fn new(named: Option<&Path>, service: &str) -> Self {
        let (name, service, variables) =
            (service.to_owned(), component(service), Variables::read());
        let root = named.map_or_else(|| variables.default_folders().swap_remove(0), Into::into);
        let first = ServiceDir { path: root.join(&service), is_default: named.is_none() };
        Self { first, name, service, variables }
    }

    /// The folder without the checksum, where version 0.1.0 wrote, and the service's name.
    pub(super) fn former(&self) -> Option<(PathBuf, &str)> {
        Some((self.first.root().join(self.service.split_once('~')?.0), &self.name))
    }

    /// Where to write now in `subfolder`, which may be empty. If nowhere will do, the first place.
    pub(super) fn choose(&self, subfolder: &str) -> ServiceDir {
        let Self { first, service, variables, .. } = self;
        if !first.is_denied(subfolder) {
            return first.clone();
        }
        let beside = (!first.is_default).then(|| ServiceDir {
            path: first.root().join(format!("{service}-{}", user::id())),
            is_default: false,
        });
        let defaults = variables.default_folders().into_iter();
        let defaults =
            defaults.map(|root| ServiceDir { path: root.join(service), is_default: true });
        let mut others = beside.into_iter().chain(defaults);
        others.find(|other| !other.is_denied(subfolder)).unwrap_or_else(|| first.clone())
    }
}

/// Makes one path component out of a name that the user chose. One that had to change gets a checksum
/// of the name, so that no two services share a folder.
fn component(name: &str) -> String {
    const MAX_BYTES: usize = 100;
    let mut component = String::new();
    for character in name.chars() {
        if component.len() >= MAX_BYTES {
            break;
        }
        let is_safe = character.is_alphanumeric()
            || character == '_'
            || (matches!(character, '.' | '-') && !component.is_empty());
        component.push(if is_safe { character } else { '_' });
    }
    if component != name {
        let mut checksum = flate2::Crc::new();
        checksum.update(name.as_bytes());
        component += &format!("~{:08x}", checksum.sum());
    }
    component
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_the_folder_or_hide_in_it() {
        let readable = |name| component(name).split('~').next().unwrap().to_owned();
        assert_eq!(readable("../../etc"), "_._.._etc");
        assert_eq!(readable("-rf a\nb"), "_rf_a_b");
        assert_eq!(component("café-1.2"), "café-1.2");
        assert_eq!(component(&"x".repeat(1000)).len(), 109);
    }

    #[test]
    fn no_two_names_share_a_folder() {
        let long = |last| format!("{}{last}", "x".repeat(100));
        let names =
            ["shop/api", "shop:api", "shop_api", &component("shop/api"), &long(1), &long(2)];
        assert_eq!(std::collections::BTreeSet::from_iter(names.map(component)).len(), names.len());
    }
}
