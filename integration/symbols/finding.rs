//! Where the files of an image are found, and what is said when they are not.

use pilotlight::symbolize::{Outcome, Resolver};

use crate::support::{Image, SMALL_CHAIN, Workshop, all_frames, has_chain};

const DEPLOYED: &str = "/opt/shop/bin/small";

fn assert_resolved(image: &Image, resolver: Resolver) {
    let (all, report) = image.resolve_all(resolver);
    assert_eq!(report.outcome(), Outcome::Full, "{report}");
    assert!(has_chain(&all, SMALL_CHAIN) && !report.is_unresolved());
}

fn assert_refused(image: &Image, resolver: Resolver, outcome: Outcome, reason: &str) {
    let (all, report) = image.resolve_all(resolver);
    assert_eq!(report.outcome(), outcome, "{report}");
    assert!(report.detail().contains(reason) && report.is_unresolved(), "{report}");
    assert!(all.iter().all(Vec::is_empty));
}

#[test]
fn an_inlined_call_has_the_line_of_each_level() {
    let workshop = Workshop::with_small("");
    let (all, _) = Image::read(&workshop.path("small")).resolve_all(Resolver::new());
    let frames = all.iter().find(|frames| frames.len() == 3).unwrap();
    let source = std::fs::read_to_string(&frames[0].file).unwrap();
    for (frame, text) in
        frames.iter().zip(["sink = value * 3", "innermost(turn)", "middle(value +"])
    {
        assert!(source.lines().nth(frame.line as usize - 1).unwrap().contains(text), "{frame:?}");
    }
}

#[test]
fn an_archive_stands_in_for_the_root() {
    let workshop = Workshop::with_small("");
    let image = Image::read(&workshop.path("small")).at(DEPLOYED);
    workshop.run(
        "mkdir -p root/opt/shop/bin root/usr/lib/debug/opt/shop/bin
        objcopy --only-keep-debug small root/usr/lib/debug/opt/shop/bin/small.debug
        objcopy -S small root/opt/shop/bin/small",
    );
    assert_resolved(&image, Resolver::new().archive(workshop.path("root")));
    assert_resolved(
        &image.at(format!("/../..{DEPLOYED} (deleted)")),
        Resolver::new().archive(workshop.path("root")),
    );
}

#[test]
fn a_debug_file_alone_is_enough_under_any_name() {
    for flags in ["", "-no-pie", "-Wl,-z,noseparate-code"] {
        let workshop = Workshop::with_small(flags);
        let image = Image::read(&workshop.path("small"));
        let (expected, _) = image.resolve(Resolver::new(), image.text.clone());
        workshop.run("mkdir -p ci/v2; objcopy --only-keep-debug small 'ci/v2/build 17'; rm small");
        for (image, place) in [(image.clone(), "ci"), (image.rounded_to_pages(), "ci/v2/build 17")]
        {
            let (all, report) = image.resolve_all(Resolver::new().debug_dir(workshop.path(place)));
            assert_eq!(all, expected, "{flags}: {report}");
        }
    }
}

#[test]
fn a_debug_link_without_a_build_id_goes_by_its_checksum() {
    let workshop = Workshop::with_small("-Wl,--build-id=none");
    workshop.run(
        "mkdir .debug; objcopy --only-keep-debug small .debug/symbols
        objcopy -S --add-gnu-debuglink=.debug/symbols small",
    );
    let image = Image::read(&workshop.path("small"));
    assert_resolved(&image, Resolver::new());
    workshop.run("echo >>.debug/symbols");
    assert_eq!(image.resolve_all(Resolver::new()).1.outcome(), Outcome::Stripped);
}

#[test]
fn a_stripped_image_names_its_exports_and_leaves_the_rest_open() {
    let workshop = Workshop::with_small("");
    let image = Image::read(&workshop.path("small"));
    let (truth, _) = image.resolve_all(Resolver::new());
    workshop.run("cp small kept; strip small");
    let mut profile = image.profile(image.text.clone());
    Resolver::new().resolve(&mut profile);
    assert!(!profile.mappings().next().unwrap().1.has_functions);
    for (found, truth) in all_frames(&profile).iter().zip(&truth) {
        match truth.last().unwrap().name.as_str() {
            "hidden" => assert_eq!(found, &[]),
            "exported" => assert_eq!(found[0].name, "exported"),
            _ => {}
        }
    }
    // What is left open can be resolved later.
    Resolver::new().debug_dir(workshop.path("kept")).resolve(&mut profile);
    assert_eq!(all_frames(&profile), truth);
}

#[test]
fn an_image_that_will_not_do_is_reported_with_the_reason() {
    let workshop = Workshop::with_small("");
    let image = Image::read(&workshop.path("small"));
    workshop.run("mv small built");
    assert_refused(&image, Resolver::new(), Outcome::Missing, "not at ");
    for (change, outcome, reason) in [
        ("head -c 5000 built >small", Outcome::Unreadable, "truncated"),
        ("echo '#!/bin/sh' >small", Outcome::Unreadable, "not an ELF file"),
        ("mkfifo small", Outcome::Unreadable, "not a regular file"),
        ("cc -g -Wl,--build-id $PROGRAMS/small.c -o small", Outcome::Mismatched, &image.build_id),
    ] {
        workshop.run(&format!("rm -f small; {change}"));
        assert_refused(&image, Resolver::new(), outcome, reason);
        assert_resolved(&image, Resolver::new().debug_dir(workshop.path("built")));
    }
}

#[test]
fn without_a_build_id_two_namesakes_are_ambiguous() {
    let workshop = Workshop::with_small("-Wl,--build-id=none");
    let image = Image::read(&workshop.path("small")).at(DEPLOYED);
    workshop.run("mkdir a b c; cp small a; cp small b; cc -O0 $PROGRAMS/small.c -o c/small");
    let within = |folders: &[&str]| {
        folders.iter().fold(Resolver::new(), |it, name| it.debug_dir(workshop.path(name)))
    };
    assert_resolved(&image, within(&["a", "a", "c"]));
    assert_refused(&image, within(&["a", "b"]), Outcome::Ambiguous, "b/small");
    assert_refused(&image, within(&["c"]), Outcome::Mismatched, "another size");
}

#[test]
fn a_thousand_profiles_open_their_image_once() {
    let workshop = Workshop::with_small("");
    let image = Image::read(&workshop.path("small"));
    let (expected, _) = image.resolve_all(Resolver::new());
    let mut resolver = Resolver::new();
    for (address, expected) in image.text.clone().zip(&expected).cycle().take(1000) {
        let mut profile = image.profile([address]);
        resolver.resolve(&mut profile);
        assert_eq!(&all_frames(&profile)[0], expected);
        // From here on, opening it again would fail.
        let _ = std::fs::remove_file(&image.path);
    }
    assert_eq!(resolver.images().len(), 1);
}

#[test]
fn more_images_than_may_stay_open_are_all_resolved() {
    let workshop = Workshop::with_small("");
    let image = Image::read(&workshop.path("small"));
    let mut resolver = Resolver::new().debug_dir(workshop.path("small"));
    for address in [image.text.start, image.text.start + 1] {
        for copy in 0..1100 {
            let mut profile = image.at(format!("/copy/{copy}/small")).profile([address]);
            resolver.resolve(&mut profile);
            assert_eq!(profile.functions().len(), 1);
        }
    }
    let open = std::fs::read_dir("/proc/self/fd").unwrap().flatten();
    let open = open.filter(|fd| fd.path().read_link().is_ok_and(|to| to == image.path));
    assert!(open.count() <= 200);
}
