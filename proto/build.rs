//! Compiles the `.proto` files, and derives from them the method table and the redacting `Debug` impls.

use std::error::Error;
use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

use protox::prost_reflect::{DescriptorPool, MessageDescriptor};

const FILES: [&str; 2] = ["csi.proto", "pluginregistration.proto"];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let mut compiler = protox::Compiler::new(["proto"])?;
    compiler.include_imports(true).include_source_info(true).open_files(FILES)?;
    let (pool, with_comments) = (compiler.descriptor_pool(), compiler.file_descriptor_set());
    fs::write(out.join("descriptors.bin"), compiler.include_source_info(false).encode_file_descriptor_set())?;
    fs::write(out.join("methods.rs"), method_table(&pool)?)?;

    let secret = pool.get_extension_by_name("csi.v1.csi_secret").ok_or("csi_secret is not declared")?;
    let holds_secrets = |message: &MessageDescriptor| message.fields().any(|f| f.options().has_extension(&secret));
    let sensitive: Vec<_> = pool.all_messages().filter(holds_secrets).collect();
    let debug_impls = sensitive.iter().map(|m| format!("redacted_debug!({}, {:?});\n", m.name(), m.full_name()));
    fs::write(out.join("debug.rs"), debug_impls.collect::<String>())?;

    tonic_prost_build::configure()
        .codec_path("crate::codec::SmallBuffers")
        .btree_map(".")
        .generate_default_stubs(true)
        .skip_debug(sensitive.iter().map(|message| format!(".{}", message.full_name())))
        .compile_fds(with_comments)?;
    Ok(())
}

fn method_table(pool: &DescriptorPool) -> Result<String, Box<dyn Error>> {
    let mut table = String::from("methods! {\n");
    for service in pool.services() {
        for method in service.methods() {
            let (input, output) = (method.input(), method.output());
            let subject = match method.name() {
                "CreateVolume" => input.get_field_by_name("name"),
                _ => input.get_field_by_name("volume_id").or_else(|| input.get_field_by_name("source_volume_id")),
            };
            let module = if service.package_name() == "csi.v1" { "csi" } else { "registration" };
            writeln!(
                table,
                "    {} => ({:?}, {:?}, {:?}, {:?}, {:?}, {module}::{{{}, {}}}),",
                method.name(),
                service.full_name(),
                input.full_name(),
                output.full_name(),
                subject.map(|field| field.number()),
                input.get_field_by_name("secrets").map(|field| field.number()),
                input.name(),
                output.name(),
            )?;
        }
    }
    Ok(table + "}\n")
}
