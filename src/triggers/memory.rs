//! Notices that memory has passed a size, or a share of what there is.

use std::fs;
use std::path::{Path, PathBuf};

use super::settings::MemoryThreshold;
use crate::diagnostics::Notices;
use crate::os::cgroup::{Cgroup, field};

pub(super) struct MemoryWatch {
    threshold: MemoryThreshold,
    root: PathBuf,
    cgroups: Vec<Cgroup>,
}

impl MemoryWatch {
    /// `root` stands for `/`.
    pub(super) fn new(threshold: MemoryThreshold, root: &Path, notices: &Notices) -> Self {
        let is_share = matches!(threshold, MemoryThreshold::Percent(_));
        let cgroups = if is_share { Cgroup::lineage(root, "memory") } else { Vec::new() };
        let watch = Self { threshold, root: root.into(), cgroups };
        if watch.resident().is_none() {
            notices.warn("cannot read /proc/self/status, so memory triggers no dump");
        } else if is_share && watch.cgroups.iter().all(|cgroup| cgroup.limit().is_none()) {
            notices.note(
                "no cgroup limits memory, so PILOTLIGHT_TRIGGER_MEMORY is a share of the machine's",
            );
        }
        watch
    }

    /// The reason for a dump, if there is one.
    pub(super) fn look(&self) -> Option<String> {
        match self.threshold {
            MemoryThreshold::Bytes(bytes) => {
                let resident = self.resident().filter(|&resident| resident >= bytes)?;
                Some(format!("memory: {} resident, above {}", size(resident), size(bytes)))
            }
            MemoryThreshold::Percent(percent) => {
                let (used, whose, limit) = self.scarce(percent)?;
                let (used, limit) = (size(used), size(limit));
                Some(format!("memory: {used} of the {whose}'s {limit}, above {percent}%"))
            }
        }
    }

    /// The use, the owner and the size of a limit of which `percent` is used.
    fn scarce(&self, percent: u32) -> Option<(u64, &'static str, u64)> {
        let share = |limit: u64| limit / 100 * u64::from(percent);
        let mut limits =
            self.cgroups.iter().filter_map(|cgroup| Some((cgroup, cgroup.limit()?))).peekable();
        if limits.peek().is_some() {
            return limits.find_map(|(cgroup, limit)| {
                Some((cgroup.use_from(share(limit))?, "cgroup", limit))
            });
        }
        let [total, available] = self.kibibytes("proc/meminfo", ["MemTotal:", "MemAvailable:"]);
        let (total, used) = (total?, total?.saturating_sub(available?));
        (used >= share(total)).then_some((used, "machine", total))
    }

    fn resident(&self) -> Option<u64> {
        self.kibibytes("proc/self/status", ["VmRSS:"])[0]
    }

    /// Fields that are given in KiB, as bytes.
    fn kibibytes<const N: usize>(&self, file: &str, names: [&str; N]) -> [Option<u64>; N] {
        let text = fs::read(self.root.join(file)).unwrap_or_default();
        let text = String::from_utf8_lossy(&text);
        names.map(|name| field(&text, name)?.checked_mul(1024))
    }
}

fn size(bytes: u64) -> String {
    format!("{:.0} MiB", bytes as f64 / f64::from(1 << 20))
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;

    const MIB: u64 = 1 << 20;
    const V2_MOUNT: &str = "30 24 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n";

    /// A made-up root folder.
    struct Machine(TempDir);

    impl Machine {
        fn new(groups: &str, mounts: &str) -> Self {
            let machine = Self(tempfile::tempdir().unwrap());
            machine.write("proc/self/cgroup", groups);
            machine.write("proc/self/mountinfo", mounts);
            machine.write("proc/self/status", "Name:\tshop\nVmRSS:\t  307200 kB\n");
            machine.write("proc/meminfo", "MemTotal: 4096000 kB\nMemAvailable: 1024000 kB\n");
            machine
        }

        fn write(&self, file: &str, text: impl ToString) {
            let path = self.0.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text.to_string() + "\n").unwrap();
        }

        fn watch(&self, threshold: MemoryThreshold) -> (MemoryWatch, Vec<String>) {
            let notices = Notices::default();
            (MemoryWatch::new(threshold, self.0.path(), &notices), notices.list())
        }
    }

    #[test]
    fn a_size_is_held_against_the_resident_memory() {
        let machine = Machine::new("", "");
        let look = |size| machine.watch(MemoryThreshold::Bytes(size * MIB)).0.look();
        assert_eq!(
            (look(301), look(299).unwrap()),
            (None, "memory: 300 MiB resident, above 299 MiB".into())
        );
    }

    #[test]
    fn version_2_follows_a_parents_limit_and_leaves_out_the_page_cache() {
        let machine = Machine::new("0::/pod/a:b", V2_MOUNT);
        machine.write("sys/fs/cgroup/pod/a:b/memory.max", "max");
        machine.write("sys/fs/cgroup/pod/memory.max", 1000 * MIB);
        machine.write("sys/fs/cgroup/pod/memory.current", 990 * MIB);
        let cache = |each: u64| format!("anon 5\ninactive_file {0}\nactive_file {0}", each * MIB);
        machine.write("sys/fs/cgroup/pod/memory.stat", cache(50));
        let (watch, notices) = machine.watch(MemoryThreshold::Percent(90));
        assert_eq!((watch.look(), notices), (None, vec![]));
        machine.write("sys/fs/cgroup/pod/memory.stat", cache(40));
        assert_eq!(watch.look().unwrap(), "memory: 910 MiB of the cgroup's 1000 MiB, above 90%");
        machine.write("sys/fs/cgroup/pod/memory.max", 2000 * MIB);
        assert_eq!(watch.look(), None);
    }

    #[test]
    fn version_2_in_a_namespace_is_at_the_top_of_its_mount() {
        let machine = Machine::new("0::/", V2_MOUNT);
        machine.write("sys/fs/cgroup/memory.max", 100 * MIB);
        machine.write("sys/fs/cgroup/memory.current", 51 * MIB);
        assert!(machine.watch(MemoryThreshold::Percent(50)).0.look().unwrap().contains("51 MiB"));
    }

    #[test]
    fn version_1_wins_and_is_found_below_the_top_of_its_mount() {
        let mounts = [
            V2_MOUNT,
            r"31 24 0:27 /docker/a\134x2d /v1/cpu ro - cgroup cgroup rw,cpu",
            "\n",
            r"32 24 0:28 /docker/a\134x2d /v1/mem\040ory ro master:9 - cgroup cgroup rw,memory",
        ];
        let groups = "5:cpu:/x\n4:memory:/docker/a\\x2d/app\n0::/";
        let machine = Machine::new(groups, &mounts.concat());
        machine.write("v1/mem ory/app/memory.limit_in_bytes", 0x7fff_ffff_ffff_f000_u64);
        machine.write("v1/mem ory/memory.limit_in_bytes", 100 * MIB);
        machine.write("v1/mem ory/memory.usage_in_bytes", 99 * MIB);
        let stat = format!("inactive_file 0\ntotal_inactive_file {}", 9 * MIB);
        machine.write("v1/mem ory/memory.stat", stat);
        let look = |percent| machine.watch(MemoryThreshold::Percent(percent)).0.look();
        assert_eq!(look(91), None);
        assert_eq!(look(89).unwrap(), "memory: 90 MiB of the cgroup's 100 MiB, above 89%");
    }

    #[test]
    fn without_a_limit_the_share_is_of_the_machine_and_a_notice_says_so() {
        let machine = Machine::new("0::/", V2_MOUNT);
        let (watch, notices) = machine.watch(MemoryThreshold::Percent(70));
        assert_eq!(watch.look().unwrap(), "memory: 3000 MiB of the machine's 4000 MiB, above 70%");
        assert!(notices[0].contains("no cgroup"));
        assert_eq!(machine.watch(MemoryThreshold::Percent(80)).0.look(), None);
    }
}
