//! `kubewright dev`, through an afternoon of edits.

use rustix::process::Signal;

use crate::{
    project::{NOTE, Project, WIDGET, kubeconfig},
    support::{TestResult, eventually, is_running, kubectl, signal},
};

const LABEL: &str = "../../label/src/lib.rs";

#[test]
fn the_operator_follows_its_sources() -> TestResult {
    let project = Project::new(NOTE)?;
    project.edit(LABEL, "const", "konst")?;
    let mut run = project.run("dev")?;
    run.expect("widgets did not build")?;

    project.edit(LABEL, "konst", "const")?;
    let first = run.expect("operator one has pid ")?.parse()?;
    run.expect("the samples have settled")?;
    assert!(run.stdout().contains("note/memo"));

    project.edit(LABEL, r#""one";"#, r#""two""#)?;
    run.expect("the previous build keeps running")?;
    assert!(is_running(first)?);

    project.edit(LABEL, r#""two""#, r#""two";"#)?;
    run.expect("operator stopped gracefully")?;
    let second = run.expect("operator two has pid ")?.parse()?;

    signal(second, Signal::KILL)?;
    run.expect("the operator stopped (signal: 9")?;
    project.edit(LABEL, "two", "three")?;
    let third = run.expect("operator three has pid ")?.parse()?;
    assert_eq!(run.stderr().matches("starting a control plane").count(), 1);

    run.signal(Signal::KILL)?;
    eventually("the operator to die", || Ok((!is_running(third)?).then_some(())))?;
    eventually("the files to go", || Ok(run.left_no_temporary_files()?.then_some(())))
}

#[test]
fn the_cluster_follows_the_samples_and_crds() -> TestResult {
    let project = Project::new(WIDGET)?;
    let mut run = project.run("dev")?;
    run.expect("applied Widget shop")?;
    let kubeconfig = kubeconfig(&run)?;
    let spec = || kubectl(&kubeconfig, &["get", "widget/shop", "-o=jsonpath={.spec}"]);

    project.write("samples/copy.yaml", WIDGET)?;
    run.expect("Widget shop is already defined at widgets/samples/copy.yaml:1")?;
    project.write("samples/copy.yaml", "")?;
    project.edit("samples/sample.yaml", "size: 7", "size: 8\n  colour: red")?;
    run.expect(".spec.colour")?;
    assert_eq!(run.stderr().matches("building widgets").count(), 1);

    project.edit("crds.yaml", "size: {", "colour: {type: string}\n              size: {")?;
    run.expect("applied Widget shop")?;
    assert_eq!(spec()?, r#"{"colour":"red","size":8}"#);
    assert_eq!(run.stderr().matches("starting a control plane").count(), 1);

    project.edit("crds.yaml", "scope: Namespaced", "scope: Cluster")?;
    run.expect("trying on an empty cluster")?;
    run.expect("applied Widget shop")?;
    assert_eq!(spec()?, r#"{"colour":"red","size":8}"#);
    assert_eq!(kubectl(&kubeconfig, &["get", "widget/shop", "-o=jsonpath={.metadata.namespace}"])?, "");

    run.signal(Signal::INT)?;
    run.expect("operator stopped gracefully")?;
    assert_eq!(run.exit_code()?, Some(0));
    assert!(run.left_no_temporary_files()?);
    Ok(())
}
