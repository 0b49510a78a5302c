//! The Cargo workspace in which the command runs.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs};

/// The nearest folder with a `Cargo.lock`, from the current one upwards.
pub fn root() -> Option<&'static Path> {
    static ROOT: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
        let current = env::current_dir().ok()?;
        current.ancestors().find(|folder| folder.join("Cargo.lock").is_file()).map(PathBuf::from)
    });
    ROOT.as_deref()
}

/// The names of its members and path dependencies. The lock file has them, and asking Cargo instead
/// might make rustup download a toolchain.
pub fn packages() -> Vec<String> {
    let lock = root().and_then(|root| fs::read_to_string(root.join("Cargo.lock")).ok());
    local_packages(&lock.unwrap_or_default())
}

fn local_packages(lock: &str) -> Vec<String> {
    let name = |package: &str| {
        let value = |key| package.lines().find_map(|line| line.strip_prefix(key));
        let name = value("name = ").filter(|_| value("source = ").is_none())?;
        Some(name.trim().trim_matches('"').to_owned())
    };
    lock.split("[[package]]").skip(1).filter_map(name).collect()
}
