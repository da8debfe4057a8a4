//! Embeds `scenarios/<theme>/<name>.yaml`, so that the binary carries its library. Sets `cfg(real_cluster)` where the
//! feature `cluster` can work.

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

#[allow(clippy::disallowed_methods, reason = "sorted here")]
fn entries(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=scenarios");
    println!("cargo::rustc-check-cfg=cfg(real_cluster)");
    if env::var_os("CARGO_FEATURE_CLUSTER").is_some() && env::var("CARGO_CFG_TARGET_OS")? == "linux" {
        println!("cargo::rustc-cfg=real_cluster");
    }
    let mut table = String::from("&[\n");
    for folder in
        entries(&Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("scenarios"))?.iter().filter(|path| path.is_dir())
    {
        for file in entries(folder)?.iter().filter(|file| file.extension().is_some_and(|extension| extension == "yaml"))
        {
            let (theme, name) = (folder.file_name().unwrap_or_default(), file.file_stem().unwrap_or_default());
            writeln!(table, "    Builtin {{ theme: {theme:?}, name: {name:?}, text: include_str!({file:?}) }},")?;
        }
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("library.rs"), table + "]")?)
}
