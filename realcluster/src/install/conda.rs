//! Fetches programs from conda-forge, into the user's cache.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use sha2::{Digest, Sha256};
use ureq::tls::{RootCerts, TlsConfig};

use crate::Error;
use crate::error::During;

const CHANNEL: &str = "https://conda.anaconda.org/conda-forge";
/// Names a mirror of it.
const CHANNEL_VARIABLE: &str = "CSILAB_CONDA_CHANNEL";
const PATIENCE: Duration = Duration::from_secs(60);

/// Is told how far each download has come.
pub trait Progress {
    /// A file begins, of this many bytes if that is known.
    fn begin(&self, name: &str, size: Option<u64>);
    /// More of it has come.
    fn advance(&self, bytes: u64);
}

/// Tells nobody.
impl Progress for () {
    fn begin(&self, _: &str, _: Option<u64>) {}
    fn advance(&self, _: u64) {}
}

#[derive(Deserialize)]
struct Index {
    #[serde(default, deserialize_with = "ours")]
    packages: Builds,
    #[serde(default, deserialize_with = "ours", rename = "packages.conda")]
    conda_packages: Builds,
}

/// By file name.
type Builds = BTreeMap<String, Build>;

#[derive(Clone, Deserialize)]
struct Build {
    name: String,
    version: String,
    build_number: u32,
    sha256: Option<String>,
}

/// The index lists hundreds of thousands of other builds, which are not kept.
fn ours<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Builds, D::Error> {
    struct Sieve;

    impl<'de> Visitor<'de> for Sieve {
        type Value = Builds;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("builds by file name")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Builds, A::Error> {
            let mut builds = Builds::new();
            while let Some(file) = map.next_key::<String>()? {
                match file.starts_with("kubernetes-") || file.starts_with("etcd-") {
                    true => _ = builds.insert(file, map.next_value()?),
                    false => _ = map.next_value::<serde::de::IgnoredAny>()?,
                }
            }
            Ok(builds)
        }
    }

    deserializer.deserialize_map(Sieve)
}

pub(super) struct Channel<'a> {
    url: String,
    cache: PathBuf,
    progress: &'a dyn Progress,
    index: Option<Builds>,
}

impl<'a> Channel<'a> {
    pub fn new(progress: &'a dyn Progress) -> Channel<'a> {
        let platform = if cfg!(target_arch = "aarch64") { "linux-aarch64" } else { "linux-64" };
        let channel = std::env::var(CHANNEL_VARIABLE).unwrap_or(CHANNEL.into());
        let cache = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        let cache = cache.unwrap_or_else(|| std::env::home_dir().unwrap_or("/root".into()).join(".cache"));
        let url = format!("{}/{platform}", channel.trim_end_matches('/'));
        Channel { url, cache: cache.join("csilab"), progress, index: None }
    }

    /// The directory that holds these programs of a package. A version such as `1.34` means its newest patch.
    ///
    /// An older csilab took fewer programs. If the rest cannot be fetched now, what it took has to do.
    pub fn provide(&mut self, package: &'static str, wanted: &str, programs: &[&str]) -> Result<PathBuf, Error> {
        let directory = self.cache.join(format!("{package}-{wanted}"));
        match self.fill(&directory, package, wanted, programs) {
            Err(error) if !directory.is_dir() => Err(error),
            _ => Ok(directory),
        }
    }

    fn fill(&mut self, directory: &Path, package: &'static str, wanted: &str, programs: &[&str]) -> Result<(), Error> {
        let missing = || Vec::from_iter(programs.iter().copied().filter(|program| !directory.join(program).is_file()));
        if missing().is_empty() {
            return Ok(());
        }
        let in_cache = format!("write to {}", self.cache.display());
        fs::create_dir_all(&self.cache).during(&in_cache)?;
        // Whoever comes second waits, and then finds it there.
        let lock = File::create(self.cache.join("lock")).during(&in_cache)?;
        lock.lock().during(&in_cache)?;
        let missing = missing();
        if missing.is_empty() {
            return Ok(());
        }
        let (name, build) = self.choose(package, wanted)?;
        let (archive, digest) = self.download(&name)?;
        if build.sha256.is_some_and(|listed| listed != digest) {
            return Err(Error::Fetch(name, "its checksum is not the one in the channel's index".into()));
        }
        // It gets its name only when it is whole.
        let partial = self.cache.join("partial");
        fs::remove_dir_all(&partial).ok();
        fs::create_dir(&partial).during(&in_cache)?;
        unpack(&name, archive, &missing, &partial).during(format!("unpack {name}"))?;
        missing.iter().try_for_each(|program| super::program_in(&partial, program).map(drop))?;
        if !directory.is_dir() {
            return fs::rename(partial, directory).during(in_cache);
        }
        missing.iter().try_for_each(|it| fs::rename(partial.join(it), directory.join(it))).during(in_cache)
    }

    fn choose(&mut self, package: &'static str, wanted: &str) -> Result<(String, Build), Error> {
        if self.index.is_none() {
            let name = "repodata.json.zst";
            let text = BufReader::new(zstd::Decoder::new(self.download(name)?.0).during(format!("read {name}"))?);
            let index: Index = serde_json::from_reader(text).during(format!("read {name}"))?;
            self.index = Some(index.packages.into_iter().chain(index.conda_packages).collect());
        }
        let mut builds: Vec<_> = self.index.iter().flatten().filter(|(_, build)| build.name == package).collect();
        let numbers =
            |build: &Build| build.version.split('.').map(|part| part.parse().unwrap_or(0)).collect::<Vec<u32>>();
        builds.sort_by_key(|(_, build)| (numbers(build), build.build_number));
        let fits = |version: &str| version.strip_prefix(wanted).is_some_and(|it| it.is_empty() || it.starts_with('.'));
        let found = builds.iter().rfind(|(_, build)| fits(&build.version));
        found.map(|(name, build)| (name.to_string(), Build::clone(build))).ok_or_else(|| {
            let usable = builds.iter().filter(|(_, build)| numbers(build) >= vec![1, super::OLDEST.minor]);
            let mut known: Vec<String> = usable.map(|(_, build)| build.version.clone()).collect();
            known.dedup();
            Error::NotPublished { package, wanted: wanted.into(), known }
        })
    }

    /// A file that has no name, and its SHA-256.
    fn download(&self, name: &str) -> Result<(File, String), Error> {
        let url = format!("{}/{name}", self.url);
        let fetch = || -> Result<_, Box<dyn std::error::Error>> {
            let provider = Arc::new(crate::cryptography());
            let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
            let agent = ureq::Agent::config_builder()
                .tls_config(tls.unversioned_rustls_crypto_provider(provider).build())
                .timeout_connect(Some(PATIENCE))
                .timeout_recv_response(Some(PATIENCE));
            let body = agent.build().new_agent().get(&url).call()?.into_body();
            self.progress.begin(name, body.content_length());
            let (mut body, mut file) = (body.into_reader(), tempfile::tempfile_in(&self.cache)?);
            let (mut digest, mut buffer) = (Sha256::new(), vec![0; 1 << 16]);
            while let length @ 1.. = body.read(&mut buffer)? {
                digest.update(&buffer[..length]);
                file.write_all(&buffer[..length])?;
                self.progress.advance(length as u64);
            }
            file.rewind()?;
            Ok((file, crate::hex(digest.finalize())))
        };
        fetch().map_err(|error| Error::Fetch(url.clone(), error.to_string()))
    }
}

/// A `.conda` file is a ZIP archive in which `pkg-….tar.zst` has the files.
fn unpack(name: &str, archive: File, programs: &[&str], into: &Path) -> io::Result<()> {
    match name.strip_suffix(".conda") {
        Some(stem) => {
            let mut archive = zip::ZipArchive::new(archive)?;
            take_programs(&mut zstd::Decoder::new(archive.by_name(&format!("pkg-{stem}.tar.zst"))?)?, programs, into)
        }
        None => take_programs(&mut bzip2::read::MultiBzDecoder::new(archive), programs, into),
    }
}

fn take_programs(tar: &mut dyn Read, programs: &[&str], into: &Path) -> io::Result<()> {
    let (mut archive, mut left) = (tar::Archive::new(tar), programs.len());
    for entry in archive.entries()? {
        let mut entry = entry?;
        let (path, is_file) = (entry.path()?.into_owned(), entry.header().entry_type().is_file());
        if let Some(program) = programs.iter().find(|program| is_file && path == Path::new("bin").join(program)) {
            entry.unpack(into.join(program))?;
            left -= 1;
        }
        if left == 0 {
            break;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::BufRead;
    use std::net::TcpListener;

    use serde_json::json;

    use super::*;

    struct Silence;

    impl Progress for Silence {
        fn begin(&self, _: &str, _: Option<u64>) {}
        fn advance(&self, _: u64) {}
    }

    fn tar(content: &str) -> Vec<u8> {
        let (mut archive, mut header) = (tar::Builder::new(Vec::new()), tar::Header::new_gnu());
        header.set_size(content.len() as u64);
        header.set_mode(0o755);
        archive.append_data(&mut header, "bin/kubelet", content.as_bytes()).unwrap();
        archive.into_inner().unwrap()
    }

    /// Serves a channel with a package of each format, and one whose checksum is wrong. Gives its URL.
    fn serve() -> String {
        let mut conda = zip::ZipWriter::new(io::Cursor::new(Vec::new()));
        conda.start_file("pkg-kubernetes-node-1.34.10-0.tar.zst", zip::write::SimpleFileOptions::default()).unwrap();
        conda.write_all(&zstd::encode_all(&tar("new")[..], 0).unwrap()).unwrap();
        let mut old = Vec::new();
        bzip2::read::BzEncoder::new(&tar("old")[..], Default::default()).read_to_end(&mut old).unwrap();
        let build = |version: &str, sha256| json!({"name": "kubernetes-node", "version": version, "build_number": 0, "sha256": sha256});
        let index = json!({
            "packages": {
                "kubernetes-node-1.34.9-0.tar.bz2": build("1.34.9", Some(crate::hex(Sha256::digest(&old)))),
                "kubernetes-node-1.30.0-0.tar.bz2": build("1.30.0", Some("0".into())),
                "other-1.0-0.tar.bz2": "anything",
            },
            "packages.conda": {"kubernetes-node-1.34.10-0.conda": build("1.34.10", None)},
        });
        let index = zstd::encode_all(index.to_string().as_bytes(), 0).unwrap();
        let files = [(".conda ", conda.finish().unwrap().into_inner()), (".bz2 ", old), (".zst ", index)];
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let head: String =
                    BufReader::new(&stream).lines().map(Result::unwrap).take_while(|it| !it.is_empty()).collect();
                let (_, body) = files.iter().find(|(ending, _)| head.contains(ending)).unwrap();
                write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len())
                    .unwrap();
                stream.write_all(body).unwrap();
            }
        });
        url
    }

    #[test]
    fn a_release_is_fetched_once_and_only_if_it_is_whole() {
        let cache = tempfile::tempdir().unwrap();
        let channel = |url| Channel { url, cache: cache.path().into(), progress: &Silence, index: None };
        let kubelet = |channel: &mut Channel, version| match channel.provide("kubernetes-node", version, &["kubelet"]) {
            Ok(directory) => fs::read_to_string(directory.join("kubelet")).unwrap(),
            Err(error) => error.to_string(),
        };
        let mut online = channel(serve());
        assert_eq!([kubelet(&mut online, "1.34"), kubelet(&mut online, "1.34.9")], ["new", "old"]);
        assert!(kubelet(&mut online, "1.30.0").contains("checksum"));
        assert_eq!(
            kubelet(&mut online, "1.3"),
            "conda-forge has no kubernetes-node 1.3; it has 1.30.0, 1.34.9, 1.34.10"
        );

        let mut offline = channel("no-such-scheme:".into());
        assert_eq!(kubelet(&mut offline, "1.34.9"), "old");
        assert!(kubelet(&mut offline, "1.30.0").starts_with("cannot fetch"));

        fs::remove_file(cache.path().join("kubernetes-node-1.34.9/kubelet")).unwrap();
        assert!(offline.provide("kubernetes-node", "1.34.9", &["kubelet"]).is_ok());
        assert_eq!(kubelet(&mut online, "1.34.9"), "old");
    }
}
