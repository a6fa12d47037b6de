//! Embeds `registry-template/` and `builtin/`, and gives the build a name (see `src/base/embedded.rs`).

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{fs, io};

#[expect(
    clippy::disallowed_methods,
    reason = "this is how a build script talks to cargo"
)]
fn main() -> io::Result<()> {
    let out = PathBuf::from(std::env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?);
    let mut build = DefaultHasher::new();
    for (dir, embed) in [
        ("src", false),
        ("registry-template", true),
        ("builtin", true),
    ] {
        println!("cargo::rerun-if-changed={dir}");
        let mut table = String::from("&[");
        for file in files_below(Path::new(dir))? {
            (&file, fs::read(&file)?).hash(&mut build);
            let inner = file.strip_prefix(dir).map_err(io::Error::other)?;
            // Not an absolute path: cargo reuses this output after the checkout has moved.
            table += &format!(
                r#"({inner:?}, include_bytes!(concat!(env!("CARGO_MANIFEST_DIR"), "/", {file:?}))),"#
            );
        }
        if embed {
            fs::write(out.join(format!("{dir}.rs")), table + "]")?;
        }
    }
    // A new version of a library, such as the YAML parser, can change what is generated too.
    for file in ["Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={file}");
        fs::read(file)?.hash(&mut build);
    }
    println!("cargo::rustc-env=ASP_BUILD={:016x}", build.finish());
    link_for_a_quick_start();
    Ok(())
}

/// Loading is a large part of a warm run, so the binary for Linux needs as little of it as it can.
#[expect(
    clippy::disallowed_methods,
    reason = "this is how a build script talks to cargo"
)]
fn link_for_a_quick_start() {
    let setting = |name| std::env::var(name).unwrap_or_default();
    if setting("TARGET").ends_with("-linux-gnu")
        && !setting("CARGO_CFG_TARGET_FEATURE").contains("crt-static")
        // Zig links an unwinder of its own.
        && !setting("RUSTC_LINKER").contains("zig")
    {
        // With the unwinder inside it, libgcc_s need not be loaded.
        println!("cargo::rustc-link-arg-bins=-Wl,--whole-archive,-lgcc_eh,--no-whole-archive");
    }
}

fn files_below(dir: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(dir)? {
        let path = entry?.path();
        if path.is_dir() {
            files.extend(files_below(&path)?);
        } else if !path.ends_with(".DS_Store") {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}
