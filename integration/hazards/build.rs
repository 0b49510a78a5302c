fn main() {
    println!("cargo::rerun-if-changed=c/awkward.c");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        let mut build = cc::Build::new();
        build.file("c/awkward.c").opt_level(2).flag("-fno-builtin").force_frame_pointer(true);
        build
            .flag_if_supported("-mno-omit-leaf-frame-pointer")
            .flag_if_supported("-mbranch-protection=pac-ret");
        build.compile("awkward");
        // So that the first call of a C library function goes through the loader.
        println!("cargo::rustc-link-arg-bins=-Wl,-z,lazy");
    }
}
