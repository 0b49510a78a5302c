//! What await profiles cost: `awaits SECTION`.

mod agent;
mod idle;
mod polls;
mod service;
mod waits;

fn main() {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["polls"] => polls::print(),
        ["waits"] => waits::print(),
        ["service"] => service::print(),
        ["serve", state] => service::serve(state == "on"),
        ["idle"] => idle::print(),
        _ => panic!("the sections are polls, waits, service and idle"),
    }
}
