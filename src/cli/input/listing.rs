//! Listing the files that the arguments name, before `plan` applies the options to the list.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use same_file::Handle;

use super::source::{Place, ProfileSource};
use crate::{agent, export};

/// Where an agent with this environment writes.
pub fn agents_folder() -> Result<PathBuf> {
    let folder = agent::dir_variable().unwrap_or_else(export::users_folder);
    ensure!(
        folder.exists(),
        "no profiles yet in {}, where the agent writes; name a file or a folder, or set PILOTLIGHT_DIR",
        folder.display()
    );
    Ok(folder)
}

/// Every source once, even if folders overlap. A file that is named twice does count twice.
pub fn list(paths: &[PathBuf]) -> Result<Vec<ProfileSource>> {
    let mut sources = Vec::new();
    for path in paths {
        sources.extend(ProfileSource::expand(path)?);
    }
    let stdins = sources.iter().filter(|source| source.place == Place::Stdin);
    ensure!(stdins.count() <= 1, "standard input can be read only once");
    if paths.len() > 1 && sources.iter().any(|source| source.is_found) {
        let real_path = |source: &ProfileSource| fs::canonicalize(source.path()?).ok();
        let mut seen: HashSet<_> =
            sources.iter().filter(|s| !s.is_found).filter_map(real_path).collect();
        sources.retain(|source| {
            !source.is_found || real_path(source).is_none_or(|path| seen.insert(path))
        });
    }
    Ok(sources)
}

/// A file in a folder that is no profile, such as the page from the last run, is not an input.
pub fn check_not_an_input(output: &Path, sources: &[ProfileSource]) -> Result<()> {
    let Some(existing) = output.is_file().then(|| Handle::from_path(output).ok()).flatten() else {
        return Ok(());
    };
    for source in sources {
        let handle = match source.place {
            Place::Stdin => Handle::stdin().ok(),
            _ => source.regular_path().and_then(|path| Handle::from_path(path).ok()),
        };
        let is_input =
            || !source.is_found || source.agent_name.is_some() || source.decode().is_ok();
        if handle.as_ref() == Some(&existing) && is_input() {
            bail!("{} is one of the inputs; write to another file", output.display());
        }
    }
    Ok(())
}
