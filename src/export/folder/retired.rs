//! Clearing out the folders of services that no longer run.
//!
//! Each service leaves a note in its folder that says how long its files are kept, so that any
//! other can hold them to that age, and not to its own. The note names the folder too: one that was
//! copied or renamed in order to be kept is left alone.

use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use super::files;
use super::retention::Area;
use crate::diagnostics;
use crate::export::settings::Retention;
use crate::os::user;

const NOTE: &str = ".retention";

fn heading(folder: &Path) -> String {
    format!("folder={}\nage=", folder.file_name().unwrap_or_default().display())
}

/// Makes sure that the note in a service's `folder` gives this age.
pub(super) fn leave_note(folder: &Path, age: Duration) -> io::Result<()> {
    if noted_age(folder) == Some(age) {
        return Ok(());
    }
    let path = folder.join(NOTE);
    let _ = fs::remove_file(&path);
    let note = format!("{}{}\n", heading(folder), humantime::format_duration(age));
    files::create_file(&path)?.write_all(note.as_bytes())
}

/// A note that was cut short has no line end, and gives no age.
fn noted_age(folder: &Path) -> Option<Duration> {
    let path = folder.join(NOTE);
    path.symlink_metadata().ok().filter(|found| found.is_file() && found.len() < 4096)?;
    let note = fs::read_to_string(path).ok()?;
    humantime::parse_duration(note.strip_prefix(&heading(folder))?.split_once('\n')?.0).ok()
}

/// Empties those of the user's folders beside `own` that have not changed for their noted age.
pub(super) fn clear_out_beside(own: &Path) {
    for entry in own.parent().into_iter().flat_map(fs::read_dir).flatten().flatten() {
        // This does not follow a link.
        let Ok(found) = entry.metadata() else { continue };
        let (folder, idle) = (entry.path(), found.modified().ok().and_then(|at| at.elapsed().ok()));
        if found.is_dir()
            && user::owns(&found)
            && folder != own
            && let Some(age) = noted_age(&folder).filter(|&age| idle > Some(age))
        {
            clear_out(&folder, age);
        }
    }
}

fn clear_out(folder: &Path, age: Duration) {
    let retention = Retention { bytes: u64::MAX, age };
    let unsent: u64 = Area::ALL.iter().map(|area| area.sweep(folder, retention)).sum();
    files::spools_in(folder).for_each(|spool| _ = fs::remove_dir(spool));
    if unsent > 0 {
        let folder = folder.display();
        diagnostics::warn(format_args!("unsent windows that expired in {folder}: {unsent}"));
    }
    if files::spools_in(folder).next().is_none() && files::list(folder).is_empty() {
        Area::ALL.iter().for_each(|area| _ = fs::remove_file(area.count_in(folder)));
        let _ = fs::remove_file(folder.join(NOTE));
        // This fails if the user keeps files of their own there.
        let _ = fs::remove_dir(folder);
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::fs::File;
    use std::path::PathBuf;
    use std::time::SystemTime;

    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);
    const SNAPSHOT: &str = "cpu-20200101T000000Z-1-0.pb.gz";
    const UNSENT: &str = ".unsent-00000000/cpu-20200101T000000Z-1-1.unsent";

    fn backdate(path: &Path) {
        File::open(path).unwrap().set_modified(SystemTime::now() - 2 * HOUR).unwrap();
    }

    /// A service that ended two hours ago.
    fn service(folder: PathBuf, age: Duration, files: &[&str]) -> PathBuf {
        for file in files.iter().map(|name| folder.join(name)) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(&file, "").unwrap();
            backdate(&file);
        }
        leave_note(&folder, age).unwrap();
        backdate(&folder);
        folder
    }

    #[test]
    fn a_retired_service_is_held_to_its_own_age() {
        let root = tempfile::tempdir().unwrap();
        let service = |name, age, files| service(root.path().join(name), age, files);
        let expired = service("expired", HOUR, &[SNAPSHOT, UNSENT]);
        let patient = service("patient", 3 * HOUR, &[SNAPSHOT]);
        let annotated = service("annotated", HOUR, &[SNAPSHOT, "notes.txt"]);
        let pushing = service("pushing", HOUR, &[UNSENT]);
        File::open(pushing.join(UNSENT)).unwrap().set_modified(SystemTime::now()).unwrap();
        let kept = root.path().join("incident");
        fs::rename(service("renamed", HOUR, &[SNAPSHOT]), &kept).unwrap();
        backdate(&kept);

        clear_out_beside(&root.path().join("shop"));
        assert!(!expired.exists() && !annotated.join(SNAPSHOT).exists());
        for file in [
            patient.join(SNAPSHOT),
            annotated.join("notes.txt"),
            pushing.join(UNSENT),
            pushing.join(NOTE),
            kept.join(SNAPSHOT),
        ] {
            assert!(file.exists(), "{file:?}");
        }
    }

    #[test]
    fn the_note_follows_the_setting_and_counts_only_when_whole() {
        let root = tempfile::tempdir().unwrap();
        let folder = service(root.path().join("shop"), HOUR, &[SNAPSHOT]);
        leave_note(&folder, 49 * HOUR).unwrap();
        assert_eq!(fs::read_to_string(folder.join(NOTE)).unwrap(), "folder=shop\nage=2days 1h\n");
        fs::write(folder.join(NOTE), "folder=shop\nage=2days").unwrap();
        assert_eq!(noted_age(&folder), None);
    }
}
