//! Frames keep their names when no path leads to the program or its libraries any more.

use pilotlight_integration::Host;

use crate::support::Workshop;

/// `prepare` is a shell command that may change the files. Each case is a list of the host's steps.
fn assert_named(prepare: &str, cases: &[&str]) {
    for steps in cases {
        let workshop = Workshop::new();
        let build = "cc -O2 -shared -fPIC -Wl,--build-id=uuid,-z,separate-code $PROGRAMS/plugin.c";
        workshop.run(&format!(
            "cp '{}' host; mkdir jail; {build} -o plugin.so
            {build} -Din_the_library=never_run_here -o other.so; {prepare}",
            env!("CARGO_BIN_EXE_host")
        ));
        let mut host = Host::new(workshop.path("host")).arg("after_steps").arg(steps);
        host.command.current_dir(workshop.path(""));
        println!("--- {steps}");
        assert!(host.run().stdout.contains("checked"));
    }
}

#[test]
fn after_a_chroot_at_once_or_later() {
    assert_named("", &["load start chroot", "load start wait chroot", "start load chroot"]);
}

#[test]
fn after_a_chroot_with_another_library_at_the_same_path() {
    let copy = r#"mkdir -p "jail$PWD"; cp other.so "jail$PWD/plugin.so""#;
    assert_named(copy, &["load start chroot", "start load wait chroot"]);
}

#[test]
fn after_a_chroot_with_no_build_ids() {
    let remove = "objcopy -R .note.gnu.build-id host; objcopy -R .note.gnu.build-id plugin.so";
    assert_named(remove, &["load start chroot"]);
}

#[test]
fn after_a_chroot_with_the_names_in_separate_debug_files() {
    let strip = "for it in host plugin.so; do cp $it $it.debug; strip $it; done";
    assert_named(strip, &["load start chroot"]);
}

#[test]
fn after_the_main_thread_has_exited() {
    assert_named("", &["load start main_exits", "start main_exits"]);
}

#[test]
fn in_a_library_that_is_loaded_while_the_first_tables_compile() {
    assert_named("", &["start load_and_call"]);
}

#[test]
fn after_the_right_to_read_the_files_is_gone() {
    assert_named("", &["load start drop_rights", "start load drop_rights"]);
}

#[test]
fn after_a_change_of_folder_or_a_deploy() {
    assert_named("", &["start load chdir", "start load replace", "load start delete"]);
}

#[test]
fn after_all_descriptors_were_closed_and_their_numbers_reused() {
    assert_named("", &["load start wait close_all", "load start wait close_all chroot"]);
}
