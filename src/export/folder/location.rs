//! Which folder is used when the user names none.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use crate::os::user;

/// The folder for snapshots and dumps when `PILOTLIGHT_DIR` names none.
pub(crate) fn users_folder() -> PathBuf {
    let variable = |name| {
        let path = PathBuf::from(env::var_os(name)?);
        (path.is_absolute() && !user::is_privileged_program()).then_some(path)
    };
    let is_own = |home: &PathBuf| {
        fs::metadata(home).is_ok_and(|found| found.is_dir() && user::owns(&found))
            && user::may_write(home)
    };
    let state = variable("XDG_STATE_HOME")
        .or_else(|| Some(variable("HOME").filter(is_own)?.join(".local/state")));
    match state {
        Some(state) => state.join("pilotlight"),
        None => {
            let system = if cfg!(unix) { "/tmp".into() } else { env::temp_dir() };
            variable("TMPDIR").unwrap_or(system).join(format!("pilotlight-{}", user::id()))
        }
    }
}

/// Refuses a default folder that someone else prepared, as anyone can in `/tmp`.
pub(super) fn check_ownership(folder: &Path) -> io::Result<()> {
    // A link is followed only if it is the user's own too.
    if user::owns(&fs::symlink_metadata(folder)?) && user::owns(&fs::metadata(folder)?) {
        return Ok(());
    }
    let reason = format!("{} belongs to another user", folder.display());
    Err(io::Error::new(io::ErrorKind::PermissionDenied, reason))
}

/// Makes one path component out of a name that the user chose.
pub(super) fn component(name: &str) -> String {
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
    component
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_the_folder_or_hide_in_it() {
        assert_eq!(component("../../etc"), "_._.._etc");
        assert_eq!(component("-rf a\nb"), "_rf_a_b");
        assert_eq!(component("café-1.2"), "café-1.2");
        assert_eq!(component(&"x".repeat(1000)).len(), 100);
    }
}
