//! Width, colour, escapes, pipes and completions.

use std::process::Stdio;

use unicode_width::UnicodeWidthStr;

use crate::support::{Desk, Ran, SHOP, Snapshot};

const COMMANDS: [&str; 6] = [
    "report",
    "report --call-graph graph",
    "report --sort thread,function,image --children",
    "report --split thread",
    "diff agent agent --sort thread",
    "info",
];

#[test]
fn output_fits_the_width_and_a_pipe_gets_whole_names() {
    let desk = Desk::new();
    let name = format!("shop::{}checkout", "関数::module::".repeat(20));
    let samples: Vec<_> =
        (0..9).map(|n| format!("{name} {name}{n} thread_name=worker-{n} 1")).collect();
    desk.record(SHOP, &samples.iter().map(String::as_str).collect::<Vec<_>>());
    for (command, columns) in
        COMMANDS.iter().flat_map(|command| [20, 60, 80].map(|columns| (command, columns)))
    {
        let text =
            Ran::from(desk.command(command).env("COLUMNS", columns.to_string()).output().unwrap())
                .stdout;
        assert!((1..=columns).contains(&text.lines().map(str::width).max().unwrap()), "{text}");
        if *command == "report --split thread" && columns >= 60 {
            assert!((0..9).all(|n| text.contains(&format!("worker-{n}"))), "{text}");
            assert!(text.contains("shop::") && text.contains("::checkout0"), "{text}");
        }
    }
    assert!(desk.output("report").contains(&name));
}

#[test]
fn escapes_in_a_profile_or_a_path_stay_text() {
    let desk = Desk::new();
    let escape = "\x1b]0;owned\x07\u{9b}2J";
    desk.record(
        Snapshot { host: escape, ..SHOP },
        &[&format!("{escape} {escape} thread_name={escape} 1")],
    );
    desk.write(&format!("agent/{escape}"), "");
    for command in COMMANDS.iter().chain(&["folded"]) {
        let Ran { stdout, stderr, .. } = desk.run(command);
        assert!(stderr.contains("owned"), "{command}");
        assert!(!(stdout + &stderr).contains(|c: char| c.is_control() && c != '\n'), "{command}");
    }
    assert!(desk.run("report").stdout.contains(r"\u{1b}]0;owned\u{7}\u{9b}2J"));
}

#[test]
fn a_closed_pipe_is_no_error_and_does_not_open_the_gate() {
    let desk = Desk::new();
    desk.write("base", "a 1");
    desk.write("new", "a 2");
    for (command, status) in [
        ("report new", 0),
        ("report new --json", 0),
        ("folded new", 0),
        ("merge new -o -", 0),
        ("completions bash", 0),
        ("diff base new --fail-above 5", 1),
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ran =
            Ran::from(desk.command(command).stdout(writer).stdin(Stdio::null()).output().unwrap());
        assert_eq!(
            (ran.status, ran.stderr.lines().count()),
            (Some(status), status as usize),
            "{command}"
        );
    }
}

#[test]
fn completions_know_the_options() {
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        assert!(
            Desk::new().output(&format!("completions {shell}")).contains("fail-above"),
            "{shell}"
        );
    }
}

#[cfg(target_os = "linux")]
mod on_a_terminal {
    use std::fs::File;
    use std::io::{Read, Write};
    use std::os::fd::FromRawFd;
    use std::process::Command;
    use std::ptr::{null, null_mut};

    use super::*;

    /// What a terminal 50 columns wide receives. `input` is written after `delay_millis`.
    fn screen(mut command: Command, delay_millis: u64, input: &str) -> String {
        let size = libc::winsize { ws_row: 24, ws_col: 50, ws_xpixel: 0, ws_ypixel: 0 };
        let (mut master, mut slave) = (0, 0);
        // SAFETY: the pointers are valid or null, and the two new descriptors get one owner each.
        let (mut master, slave) = unsafe {
            assert_eq!(libc::openpty(&mut master, &mut slave, null_mut(), null(), &size), 0);
            (File::from_raw_fd(master), File::from_raw_fd(slave))
        };
        command
            .env("TERM", "xterm")
            .stdin(Stdio::piped())
            .stdout(slave.try_clone().unwrap())
            .stderr(slave);
        let mut child = command.spawn().unwrap();
        drop(command);
        // More than a pipe holds, so the delay begins only once the command is reading.
        let mut stdin = child.stdin.take().unwrap();
        stdin.write_all(&[b'\n'; 1 << 17]).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(delay_millis));
        stdin.write_all(input.as_bytes()).unwrap();
        drop(stdin);
        let mut received = Vec::new();
        // A terminal's end of file is an error.
        let _ = master.read_to_end(&mut received);
        assert!(child.wait().unwrap().success());
        String::from_utf8(received).unwrap()
    }

    #[test]
    fn colour_gives_way_to_no_color_and_lines_fit() {
        let (desk, input) = (Desk::new(), "x".repeat(90) + " 1");
        assert!(screen(desk.command("report -"), 0, &input).contains("\x1b[31m"));
        let mut plain = desk.command("report -");
        plain.env("NO_COLOR", "1");
        let plain = screen(plain, 0, &input);
        assert!(!plain.contains('\x1b'), "{plain}");
        assert_eq!(plain.lines().map(str::width).max(), Some(50));
    }

    #[test]
    fn a_plain_report_leads_with_the_programs_own_code() {
        let (desk, input) = (Desk::new(), "app::main;app::f;regex::new;malloc 1");
        let text = screen(desk.command("report -"), 0, input);
        let positions = ["app::f", "→ regex::new", "malloc"].map(|name| text.find(name).unwrap());
        assert!(positions.is_sorted(), "{text}");
        desk.write("stacks", input);
        assert!(!desk.output("report stacks").contains("app::f"));
    }

    #[test]
    fn slow_work_shows_progress() {
        let desk = Desk::new();
        desk.write("more", "a 1");
        assert!(screen(desk.command("report - more"), 400, "a 1").contains("Reading"));
    }
}
