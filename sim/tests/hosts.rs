//! The memory host against the kernel, and the mount index against the kernel's table.

use csilab_sim::host::{BASE, Errno, Host, HostFault, HostKind, HostOp, Hosts, OpenFile, View};
use csilab_sim::trace::Actor;
use csilab_sim::{Sim, sandbox};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

#[derive(Clone, Copy, Debug)]
enum Op {
    Mkdir,
    MkdirAll,
    Rmdir,
    Unlink,
    RemoveAll,
    Write,
    Read,
    List,
    Stat,
    Symlink,
    Bind,
    BindReadOnly,
    Unmount,
    UnmountLazily,
    Open,
    Close,
    View,
    UseView,
}

/// The operation, its node, and two relative paths.
type Action = (Op, usize, String, String);

fn actions(nodes: usize, links: bool) -> impl Strategy<Value = Vec<Action>> {
    use Op::*;
    let mut ops = vec![Mkdir, MkdirAll, MkdirAll, MkdirAll, Rmdir, Rmdir, Unlink, RemoveAll, Write, Write, Read, List];
    ops.extend([Stat, Bind, Bind, Bind, BindReadOnly, Unmount, Unmount, UnmountLazily, Open, Close, View, UseView]);
    ops.extend(links.then_some(Symlink));
    let name = || prop::sample::select(vec!["a", "b", "c d"]);
    let path =
        || prop_oneof![prop::collection::vec(name(), 1), prop::collection::vec(name(), 1..4)].prop_map(|n| n.join("/"));
    prop::collection::vec((prop::sample::select(ops), 0..nodes, path(), path()), 1..80)
}

struct Player {
    hosts: Vec<Host>,
    files: Vec<OpenFile>,
    views: Vec<View>,
}

impl Player {
    fn new(kind: HostKind) -> Player {
        Player::prepared(kind, |_| ())
    }

    fn prepared(kind: HostKind, prepare: fn(&Hosts)) -> Player {
        let hosts = Hosts::new(&Sim::new(0, []), kind, &["one".into(), "two".into()]).unwrap();
        prepare(&hosts);
        Player { hosts: hosts.nodes().collect(), files: Vec::new(), views: Vec::new() }
    }

    /// What a node says of a few paths, some of which any action may have changed under another name.
    fn survey(&self, node: usize) -> String {
        let look = |name| {
            let (host, path) = (&self.hosts[node], format!("{BASE}/{name}"));
            let stats = [host.stat(&path), host.lstat(&path)].map(|it| it.map(|it| (it.kind, it.is_mount_point)));
            (stats, host.list(&path), host.read(&path))
        };
        format!("{:?}", ["a", "b", "a/b", "b/b"].map(look))
    }

    fn play(&mut self, (op, node, first, second): &Action) -> String {
        let (host, path, other) = (&self.hosts[*node], format!("{BASE}/{first}"), format!("{BASE}/{second}"));
        let result = match op {
            Op::Mkdir => format!("{:?}", host.mkdir(&path)),
            Op::MkdirAll => format!("{:?}", host.mkdir_all(&path)),
            Op::Rmdir => format!("{:?}", host.rmdir(&path)),
            Op::Unlink => format!("{:?}", host.unlink(&path)),
            Op::RemoveAll => format!("{:?}", host.remove_all(&path)),
            Op::Write => format!("{:?}", host.write(&path, second.as_bytes())),
            Op::Read => format!("{:?} {:?}", host.read(&path), host.read_link(&path)),
            Op::List => format!("{:?} {:?}", host.list(&path), host.is_read_only(&path)),
            Op::Stat => {
                let twin = host.stat(&other).map(|stat| stat.id);
                let facts = [host.stat(&path), host.lstat(&path)];
                format!("{:?}", facts.map(|stat| stat.map(|s| (s.kind, s.is_mount_point, Ok(s.id) == twin))))
            }
            Op::Symlink => format!("{:?}", host.symlink(if second.len() % 2 == 0 { second } else { &other }, &path)),
            Op::Bind => format!("{:?}", host.bind(&other, &path, false)),
            // Making it read-only names the target again, which a link through the new mount would lead elsewhere.
            Op::BindReadOnly if first.contains('/') || host.read_link(&path).is_ok() => String::new(),
            Op::BindReadOnly => format!("{:?}", host.bind(&other, &path, true)),
            Op::Unmount => format!("{:?}", host.unmount(&path)),
            Op::UnmountLazily => format!("{:?}", host.unmount_lazily(&path)),
            Op::Open => format!("{:?}", host.open(&path).map(|file| self.files.push(file))),
            Op::Close => format!("{:?}", self.files.pop().is_some() || self.views.pop().is_some()),
            Op::View => format!("{:?}", host.view(&path, false).map(|view| self.views.push(view))),
            Op::UseView => {
                format!("{:?}", self.views.last().map(|view| (view.write(first, b"seen"), view.read(second))))
            }
        };
        format!("{result} {:?}", self.hosts.iter().map(Host::mount_table).collect::<Vec<_>>())
    }
}

fn check(strategy: impl Strategy<Value = Vec<Action>>, property: fn(&[Action]) -> Result<(), TestCaseError>) {
    let config = Config { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(&strategy, |actions| sandbox::run(|| property(&actions)).unwrap());
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

#[test]
fn both_hosts_give_equal_results_and_errors() {
    sandbox::with_real_mounts(|| {
        check(actions(2, true), |actions| {
            let (mut kernel, mut memory) = (Player::new(HostKind::Kernel), Player::new(HostKind::Memory));
            for action in actions {
                let (real, model) = (kernel.play(action), memory.play(action));
                prop_assert_eq!(real, model, "at {:?}", action);
            }
            Ok(())
        });
    });
}

#[test]
fn an_undisturbed_kernel_host_never_gives_an_outdated_answer() {
    sandbox::with_real_mounts(|| {
        check(actions(2, true), |actions| {
            let mut kernel = Player::prepared(HostKind::Kernel, Hosts::assume_undisturbed);
            let mut memory = Player::new(HostKind::Memory);
            for action in actions {
                let play = |it: &mut Player| [it.survey(action.1), it.play(action), it.survey(action.1)];
                prop_assert_eq!(play(&mut kernel), play(&mut memory), "at {:?}", action);
            }
            Ok(())
        });
    });
}

#[test]
fn the_index_agrees_with_the_kernels_table() {
    sandbox::with_real_mounts(|| {
        check(actions(1, false), |actions| {
            let mut kernel = Player::new(HostKind::Kernel);
            for action in actions {
                kernel.play(action);
                let (host, path) = (&kernel.hosts[0], format!("{BASE}/{}", action.2));
                let table = host.mount_table().unwrap();
                let here: Vec<_> = table.iter().filter(|row| row.point == path).collect();
                prop_assert_eq!(host.mount_depth(&path).unwrap(), here.len());
                if host.stat(&path).is_ok_and(|stat| stat.is_mount_point)
                    && !here[here.len() - 1].root.ends_with("deleted")
                {
                    let twins = table.iter().filter(|row| row.root == here[here.len() - 1].root && row.point != path);
                    prop_assert_eq!(
                        host.mount_references(&path).unwrap(),
                        twins.map(|row| row.point.clone()).collect::<Vec<_>>()
                    );
                }
            }
            Ok(())
        });
    });
}

#[test]
fn a_kernel_host_does_nothing_outside_its_sandbox() {
    sandbox::with_real_mounts(|| {
        assert!(Hosts::new(&Sim::new(0, []), HostKind::Kernel, &["one".into()]).is_err());
        let escaped = sandbox::run(|| Player::new(HostKind::Kernel).hosts.remove(0)).unwrap();
        assert_eq!(escaped.mkdir(BASE).unwrap_err().errno, Errno::EPERM);
        assert!(!std::path::Path::new(BASE).exists());
    });
}

#[test]
fn a_bare_sandbox_hides_the_machine_and_each_earlier_host() {
    sandbox::with_real_mounts(|| {
        let work = || {
            for _ in 0..2 {
                let (_, host, target) = mounted_volume(HostKind::Kernel);
                assert_eq!(host.list("/").unwrap(), ["run"]);
                assert_eq!(host.mount_table().unwrap().iter().map(|row| &row.point).collect::<Vec<_>>(), [&target]);
            }
        };
        sandbox::run_bare(work).unwrap();
        assert!(sandbox::run(|| std::path::Path::new("/proc/self").exists()).unwrap());
    });
}

fn mounted_volume(kind: HostKind) -> (Hosts, Host, String) {
    let hosts = Hosts::new(&Sim::new(0, []), kind, &["one".into()]).unwrap();
    let (host, target) = (hosts.node("one").unwrap(), format!("{BASE}/target"));
    host.mkdir(&format!("{BASE}/volume")).unwrap();
    host.mkdir(&target).unwrap();
    host.bind(&format!("{BASE}/volume"), &target, false).unwrap();
    (hosts, host, target)
}

#[test]
fn a_view_outlives_its_mount_and_cannot_be_left() {
    let (_, host, target) = mounted_volume(HostKind::Memory);
    host.symlink("..", &format!("{target}/up")).unwrap();
    let view = host.view(&target, false).unwrap();
    host.unmount(&target).unwrap();
    view.write("logs/today", b"line").unwrap();
    assert_eq!(host.read(&format!("{BASE}/volume/logs/today")).unwrap(), b"line");
    assert_eq!(view.read("up/volume/logs/today").unwrap_err().errno, Errno::EXDEV);
}

#[test]
fn a_stale_mount_can_only_be_unmounted() {
    let (_, host, target) = mounted_volume(HostKind::Memory);
    host.make_stale(&target, Errno::ENOTCONN).unwrap();
    assert_eq!(host.stat(&target).unwrap_err().errno, Errno::ENOTCONN);
    assert_eq!(host.write(&format!("{target}/file"), b"").unwrap_err().errno, Errno::ENOTCONN);
    host.unmount(&target).unwrap();
    assert!(!host.stat(&target).unwrap().is_mount_point);
}

#[test]
fn a_fault_fails_the_nth_call_but_never_the_scenarios_own() {
    let (hosts, host, _) = mounted_volume(HostKind::Memory);
    let mut fault = HostFault::new(HostOp::Mkdir, Errno::ENOSPC);
    fault.skip = Some(1);
    hosts.add_fault(fault);
    let kubelet = host.for_actor(Actor::Kubelet);
    let attempts = [(&kubelet, "a"), (&host, "b"), (&kubelet, "c"), (&kubelet, "d")];
    let errors =
        attempts.map(|(host, name)| host.mkdir(&format!("{BASE}/{name}")).err().map(|error| error.to_string()));
    assert_eq!(errors, [None, None, Some("mkdir /run/csilab/c: no space left on device".into()), None]);
}
