//! Installs a server's locked Python packages.

use std::path::Path;

use super::{Installed, State, failure};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::package_manager::{Outcome, PackageManager};
use crate::base::{files, limits};
use crate::model::package::PackageVersion;
use crate::model::package_set::LockedSet;

const ENVIRONMENT: &str = "venv";
pub(super) const PROGRAMS: &str = "venv/bin";
/// A link to the interpreter.
pub(crate) const PYTHON: &str = "venv/bin/python";
pub(crate) const CONSTRAINTS: &str = "constraints.txt";

/// An upgrade of Python may take away the one that the packages were installed for.
pub(super) fn has_lost_python(dir: &Path) -> bool {
    let link = dir.join(PYTHON);
    link.is_symlink() && !link.exists()
}

pub(super) fn install(ctx: &Context, locked: &LockedSet, dir: &Path) -> Result<State> {
    let uv = PackageManager::find(ctx, "uv")
        .map_err(|error| error.hint("install it, and run `asp install`"))?;
    // uvx ignores a project's settings. Compiling would start Python, which runs `.pth` files.
    let settings = [("UV_COMPILE_BYTECODE", "0"), ("UV_HTTP_RETRIES", "1")];
    let run = |arguments: &[&str]| uv.run(Path::new("/"), arguments, &settings, "");
    let [environment, python, constraints] =
        [ENVIRONMENT, PYTHON, CONSTRAINTS].map(|name| dir.join(name).display().to_string());
    fs_err::write(&constraints, constraints_of(locked))?;

    let create = |python: Option<&str>| -> Result<()> {
        let mut arguments = vec![
            "venv",
            "--quiet",
            "--no-project",
            "--relocatable",
            &environment,
        ];
        arguments.extend(python.into_iter().flat_map(|it| ["--python", it]));
        checked(run(&arguments)?)
    };
    create(locked.set.python.as_deref())?;
    if let Some(oldest) = &locked.dependencies.python
        && python_version(dir)?.is_some_and(|found| found.rank() < oldest.rank())
    {
        files::remove(environment.as_ref())?;
        create(Some(&format!(">={oldest}")))?;
    }

    // As constraints, the lock's packages are installed only if the server's own ask for them.
    let packages = locked.set.for_pip();
    let mut arguments = vec![
        "pip",
        "install",
        "--quiet",
        "--no-build",
        "--require-hashes",
        "--link-mode=copy",
        "--python",
        &python,
        "--constraint",
        &constraints,
    ];
    arguments.extend(packages.iter().map(String::as_str));
    let outcome = run(&arguments)?;
    let needs_build = |line: &String| line.contains("--no-build") || line.contains("usable wheels");
    if outcome
        .as_ref()
        .is_err_and(|lines| lines.iter().any(needs_build))
    {
        files::remove(environment.as_ref())?;
        let reason = "a package has to be built for this machine, at its first launch";
        return Ok(State::LeftToLauncher(reason.to_owned()));
    }
    checked(outcome)?;
    let first = locked.set.packages.first().map(|it| it.name.clone());
    Ok(State::Installed(Installed {
        program: first.filter(|name| dir.join(PROGRAMS).join(name).is_file()),
        ..Installed::default()
    }))
}

fn checked(outcome: Outcome) -> Result<()> {
    outcome.map(drop).map_err(|reasons| failure("uv", reasons))
}

fn python_version(dir: &Path) -> Result<Option<PackageVersion>> {
    let file = dir.join(ENVIRONMENT).join("pyvenv.cfg");
    let text = files::read_text(&file, limits::CONFIG_BYTES)?.unwrap_or_default();
    let mut lines = text.lines();
    Ok(lines.find_map(|line| line.strip_prefix("version_info = ")?.parse().ok()))
}

fn constraints_of(locked: &LockedSet) -> String {
    let mut text = String::new();
    for (dependency, hashes) in &locked.dependencies.hashes {
        text += &format!("{}=={}", dependency.name, dependency.version);
        if !dependency.condition.is_empty() {
            text += &format!(" ; {}", dependency.condition);
        }
        text.extend(hashes.each().map(|hash| format!(" --hash={hash}")));
        text.push('\n');
    }
    text
}
