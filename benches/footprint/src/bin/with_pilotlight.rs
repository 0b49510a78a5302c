//! The example service under pilotlight.

fn main() {
    footprint::serve(pilotlight::agent::start);
}
