//! Binding and connecting.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixSocket, UnixStream};

use super::Endpoint;
use crate::ServeError;

const BACKLOG: u32 = 4096;
const LOCK_POLL: Duration = Duration::from_millis(2);
const LOCK_TRIES: u32 = 1000;

pub(super) trait Io: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

pub(super) enum Socket {
    Unix(UnixListener),
    Tcp(TcpListener),
}

/// Removes its socket file when dropped, unless another process has put its own there.
pub(super) struct SocketFile {
    path: PathBuf,
    inode: u64,
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        if fs::symlink_metadata(&self.path).is_ok_and(|file| file.ino() == self.inode) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

impl Socket {
    /// Gives the endpoint too, with the port that was chosen.
    pub async fn bind(
        endpoint: &Endpoint,
        private: bool,
    ) -> Result<(Socket, Endpoint, Option<SocketFile>), ServeError> {
        let failed = |source| ServeError::Listen { endpoint: endpoint.clone(), source };
        match endpoint {
            Endpoint::Unix(path) => {
                let _turn = lock_directory(path).await;
                remove_dead_socket(path).await.map_err(failed)?;
                let (listener, file) = bind_unix(path, private).map_err(failed)?;
                Ok((Socket::Unix(listener), endpoint.clone(), Some(file)))
            }
            Endpoint::Tcp(address) => {
                let listener = TcpListener::bind(address).await.map_err(failed)?;
                let bound = Endpoint::Tcp(listener.local_addr().map_err(failed)?);
                Ok((Socket::Tcp(listener), bound, None))
            }
        }
    }

    pub async fn accept(&self) -> io::Result<Box<dyn Io>> {
        match self {
            Socket::Unix(listener) => Ok(Box::new(listener.accept().await?.0)),
            Socket::Tcp(listener) => without_delay(listener.accept().await?.0),
        }
    }
}

pub(super) async fn connect(endpoint: &Endpoint) -> io::Result<Box<dyn Io>> {
    match endpoint {
        Endpoint::Unix(path) => Ok(Box::new(UnixStream::connect(path).await?)),
        Endpoint::Tcp(address) => without_delay(TcpStream::connect(address).await?),
    }
}

fn without_delay(stream: TcpStream) -> io::Result<Box<dyn Io>> {
    stream.set_nodelay(true)?;
    Ok(Box::new(stream))
}

/// Between `bind` and `listen` a socket looks dead, so servers that start at once must take turns.
///
/// A directory that cannot be locked, or that some other program keeps locked, is no reason not to serve.
async fn lock_directory(socket: &Path) -> Option<File> {
    let directory = File::open(std::path::absolute(socket).ok()?.parent()?).ok()?;
    for _ in 0..LOCK_TRIES {
        match directory.try_lock() {
            Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_POLL).await,
            locked => return locked.ok().map(|()| directory),
        }
    }
    None
}

/// Removes a socket that a killed process has left, and nothing else.
async fn remove_dead_socket(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
        Ok(file) if !file.file_type().is_socket() => {
            Err(io::Error::new(ErrorKind::AlreadyExists, "a file that is not a socket is there"))
        }
        Ok(_) => match UnixStream::connect(path).await {
            Err(error) if error.kind() == ErrorKind::ConnectionRefused => fs::remove_file(path),
            Err(error) if error.kind() != ErrorKind::WouldBlock => Err(error),
            _ => Err(io::Error::new(ErrorKind::AddrInUse, "the socket is in use: a server is listening on it")),
        },
    }
}

fn bind_unix(path: &Path, private: bool) -> io::Result<(UnixListener, SocketFile)> {
    let socket = UnixSocket::new_stream()?;
    socket.bind(path)?;
    let file = SocketFile { path: path.into(), inode: fs::symlink_metadata(path)?.ino() };
    // Nobody can connect before `listen`, so there is no moment at which the socket is open to others.
    if private {
        fs::set_permissions(path, Permissions::from_mode(0o600))?;
    }
    Ok((socket.listen(BACKLOG)?, file))
}
