//! `kubewright dev --once`.

use std::{fs, path::Path};

use serde_json::{Value, json};

use crate::{
    project::{NOTE, Project, WIDGET, kubeconfig, report},
    support::{Run, TestResult, eventually, kubectl},
};

/// Creates a ConfigMap owned by `owner`, and returns it.
fn create_child(project: &Project, kubeconfig: &Path, name: &str, owner: &Value) -> TestResult<Value> {
    let (api_version, kind, metadata) = (&owner["apiVersion"], &owner["kind"], &owner["metadata"]);
    let owner = json!({"apiVersion": api_version, "kind": kind, "name": metadata["name"], "uid": metadata["uid"]});
    let child =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "ownerReferences": [owner]}});
    project.write("child.json", &child.to_string())?;
    let file = project.path("child.json").display().to_string();
    Ok(serde_json::from_str(&kubectl(kubeconfig, &["create", "-o=json", "-f", &file])?)?)
}

#[test]
fn it_shows_the_samples_and_what_they_own() -> TestResult {
    let project = Project::new(&format!("\u{feff}# mine\n---\n{WIDGET}---\n").replace('\n', "\r\n"))?;
    let saved = json!({"name": "a:b c?", "namespace": "team", "uid": "1", "resourceVersion": "99"});
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": saved});
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "team", "annotations": {"note": "a\u{85}b"}}});
    project.write("samples/more/list.JSON", &json!({"kind": "List", "items": [role, namespace]}).to_string())?;
    for ignored in ["README.md", "kustomization.yaml", ".#sample.yaml"] {
        project.write(&format!("samples/{ignored}"), "not an object")?;
    }
    // The build must not see the variables that `cargo run` set for kubewright itself.
    project.write("build.rs", r#"fn main() { assert!(std::env::var_os("CARGO_BIN_NAME").is_none()) }"#)?;
    let mut run = Run::start(project.command("dev --once").env("CARGO_BIN_NAME", "kubewright"))?;

    run.expect("applied Widget shop from widgets/samples/sample.yaml:3")?;
    let kubeconfig = kubeconfig(&run)?;
    let widget = serde_json::from_str(&kubectl(&kubeconfig, &["get", "widget/shop", "-o=json"])?)?;
    let child = create_child(&project, &kubeconfig, "child", &widget)?;
    create_child(&project, &kubeconfig, "grandchild", &child)?;
    assert_eq!(
        kubectl(&kubeconfig, &["get", "namespace/team", "-o=jsonpath={.metadata.annotations.note}"])?,
        "a\u{85}b"
    );
    kubectl(&kubeconfig, &["create", "configmap", "stranger"])?;
    report(&kubeconfig, "PodsNotReady")?;

    assert_eq!(run.exit_code()?, Some(0));
    let expected = "
NAME             STATUS
namespace/team   Active

NAME
team/role/a:b c?

NAME          SIZE
widget/shop   7

NAME                   DATA   OWNER
configmap/child        0      widget/shop
configmap/grandchild   0      configmap/child

";
    assert_eq!(run.stdout().split_once('\n').ok_or("no output")?.1, expected);
    run.expect("operator stopped gracefully")?;
    assert!(run.left_no_temporary_files()?);
    Ok(())
}

#[test]
fn a_failed_pass_is_a_failure() -> TestResult {
    let project = Project::new(WIDGET)?;
    let mut run = project.run("dev --once --package widgets --output json")?;
    run.expect("applied Widget")?;
    report(&kubeconfig(&run)?, "TerminalError")?;

    assert_eq!(run.exit_code()?, Some(1));
    run.expect("widget/shop: TerminalError: no disk")?;
    let result: Value = serde_json::from_str(&run.stdout())?;
    assert_eq!(result["settled"], false);
    assert_eq!(result["objects"][0]["columns"], json!({"Size": 7}));
    Ok(())
}

#[test]
fn samples_that_are_ignored_or_never_rest_run_out_of_time() -> TestResult {
    let project = Project::new(&format!("{WIDGET}---\n{NOTE}"))?;
    let mut run = project.run("dev --once --timeout 4")?;
    run.expect("applied Note")?;
    let kubeconfig = kubeconfig(&run)?;
    let mut count = 0;
    eventually("the cluster to go", || {
        count += 1;
        Ok(kubectl(&kubeconfig, &["label", "note/memo", "--overwrite", &format!("count={count}")]).err())
    })?;

    assert_eq!(run.exit_code()?, Some(1));
    run.expect("did not settle in 4s")?;
    run.expect("widget/shop has no status.observedGeneration")?;
    run.expect("note/memo keeps changing")?;
    Ok(())
}

#[test]
fn an_operator_that_dies_is_a_failure() -> TestResult {
    let project = Project::new(NOTE)?;
    let mut run = Run::start(project.command("dev --once").env("FIXTURE_CRASHES", "1"))?;
    run.expect("the operator stopped (exit status: 3)")?;
    assert_eq!(run.exit_code()?, Some(1));
    Ok(())
}

#[test]
fn every_refused_sample_is_named() -> TestResult {
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: pin}\nstringData: {pin: 90210901}\n";
    let elsewhere = WIDGET.replace("name: shop", "name: shop\n  namespace: team");
    let samples = [&WIDGET.replace("size", "sise"), &WIDGET.replace("Widget", "Widgit"), secret, &elsewhere];
    let project = Project::new(&samples.join("---\n"))?;
    let mut run = project.run("dev --once")?;

    assert!(run.expect("sample.yaml:1: Widget shop: ")?.contains(".spec.sise"));
    run.expect("sample.yaml:8: Widgit shop: the cluster has no kind Widgit")?;
    assert!(run.expect("sample.yaml:15: Secret pin: ")?.ends_with(".stringData.pin: expected string"));
    assert!(run.expect("sample.yaml:20: Widget shop: ")?.ends_with("add that Namespace to the samples"));
    assert_eq!(run.exit_code()?, Some(1));
    assert!(!run.stderr().contains("90210901"));
    Ok(())
}

#[test]
fn mistakes_are_reported_before_a_control_plane_starts() -> TestResult {
    let project = Project::new("kind: Widget\nkind: Note\n")?;
    let fails = |args, code, message| -> TestResult {
        let mut run = project.run(args)?;
        run.expect(message)?;
        assert_eq!(run.exit_code()?, Some(code));
        assert!(!run.stderr().contains("starting a control plane"));
        Ok(())
    };
    fails("dev --once", 2, "widgets/samples/sample.yaml:2: duplicate")?;
    fails("dev --once --package nope", 2, r#"no package with a binary is called "nope""#)?;

    fs::remove_dir_all(project.path("samples"))?;
    fails("dev --once", 2, "say which package is the operator")?;

    project.write("crds.yaml", "Hello, world!")?;
    fails("dev --once -p widgets", 2, "the output of `widgets crds`:1: expected an object")?;

    project.write("src/main.rs", "fn main() {")?;
    fails("dev --once -p widgets", 1, "widgets did not build")
}
