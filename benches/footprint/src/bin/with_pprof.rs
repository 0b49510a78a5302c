//! The example service under pprof, which writes a profile every 10 seconds.

use std::time::Duration;

use pprof::protos::Message;

fn main() {
    let file = std::path::Path::new(&std::env::var_os("PILOTLIGHT_DIR").unwrap()).join("pprof.pb");
    let record = move || {
        loop {
            // The blocklist is the one that its README recommends against crashes.
            let builder = pprof::ProfilerGuardBuilder::default().frequency(99);
            let guard = builder.blocklist(&["libc", "libgcc", "pthread", "vdso"]).build().unwrap();
            std::thread::sleep(Duration::from_secs(10));
            let profile = guard.report().build().unwrap().pprof().unwrap();
            std::fs::write(&file, profile.encode_to_vec()).unwrap();
        }
    };
    footprint::serve(|| std::thread::spawn(record));
}
