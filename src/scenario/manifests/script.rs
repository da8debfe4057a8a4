//! Finds the program in a container's command, which may wrap it in an init process or in a shell's script.

use std::ops::Range;

use csilab_cluster::objects::Strings;

/// These run the program that follows their own flags and variables.
const WRAPPERS: [&str; 6] = ["exec", "env", "tini", "tini-static", "dumb-init", "catatonit"];
/// Only the command of the driver or of a sidecar has one of these.
const SIGNS: [&str; 4] = ["endpoint", "csi-address", "registration-path", ".sock"];

pub(super) fn base(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or_default()
}

/// The index of the program, after any wrappers.
pub(super) fn program_among<'a>(words: impl Iterator<Item = &'a str>) -> Option<usize> {
    let is_wrapping = |word: &str| WRAPPERS.contains(&base(word)) || word.starts_with('-') || word.contains('=');
    words.into_iter().position(|word| !is_wrapping(word))
}

/// The index of the script, if these words give one to a shell.
pub(super) fn script_among(words: &[&str]) -> Option<usize> {
    let shell = program_among(words.iter().copied()).filter(|at| ["sh", "bash", "ash"].contains(&base(words[*at])))?;
    let flag = (shell..words.len()).find(|at| words[*at].starts_with('-') && words[*at].ends_with('c'))?;
    (flag..words.len()).find(|at| !words[*at].starts_with('-'))
}

/// The command of a script that starts the server: from its program to its end.
pub(super) fn main_command(script: &str) -> Range<usize> {
    // Of the same length, so that a place in one is a place in the other.
    let flat = script.replace("\\\n", "  ").replace("&&", "\n\n").replace(';', "\n");
    let range = |part: &str| {
        let start = part.as_ptr().addr() - flat.as_ptr().addr();
        start..start + part.len()
    };
    let programs = flat.split('\n').filter(|line| !line.trim_start().starts_with('#')).filter_map(|line| {
        let program = line.split_whitespace().nth(program_among(line.split_whitespace())?)?;
        Some(range(program).start..range(line.trim_end()).end)
    });
    let has_sign = |command: &Range<usize>| SIGNS.iter().any(|sign| flat[command.clone()].contains(sign));
    programs.max_by_key(|command| has_sign(command) && flat[command.clone()].contains(" -")).unwrap_or(0..0)
}

/// The words of that command, with the variables of `env` filled in.
pub(super) fn main_words(script: &str, env: &Strings) -> Vec<String> {
    let fill = |word: String| {
        let Some((before, name)) = word.split_once('$') else { return word };
        let name = name.strip_prefix('{').unwrap_or(name);
        let (name, after) =
            name.split_at(name.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(name.len()));
        env.get(name)
            .map_or(word.clone(), |value| format!("{before}{value}{}", after.strip_prefix('}').unwrap_or(after)))
    };
    shlex::split(&script[main_command(script)].replace("\\\n", " ")).unwrap_or_default().into_iter().map(fill).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_server_is_found_in_a_script() {
        let env = Strings::from([("SOCKET".into(), "/csi/s".into())]);
        for script in [
            "/bin/plugin --endpoint /csi/s",
            "set -e\nrm -f /csi/csi.sock\n# --endpoint\nA=b exec tini -- /bin/plugin \\\n  --endpoint \"${SOCKET}\"\n",
            "mkdir -p /x && /bin/plugin --endpoint $SOCKET; echo ended",
        ] {
            assert_eq!(main_words(script, &env), ["/bin/plugin", "--endpoint", "/csi/s"], "{script}");
        }
    }
}
