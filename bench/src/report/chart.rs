//! The ratios as an SVG bar chart. It has no background, and its mid-tones show on a light or a dark page.

use super::comparison;
use crate::samples::Measured;

const INK: &str = "#747e89";
const BETTER: &str = "#2a9160";
const WORSE: &str = "#d1602b";

const WIDTH: f64 = 880.0;
const PLOT_LEFT: f64 = 250.0;
const PLOT_WIDTH: f64 = 330.0;
const PLOT_TOP: f64 = 62.0;
const ROW_HEIGHT: f64 = 26.0;
/// Where the columns after the bars end.
const COLUMNS: [f64; 3] = [690.0, 780.0, 870.0];

pub(super) fn draw(results: &[Measured]) -> String {
    // Whole powers of ten, with 1x always among them.
    let exponents = || results.iter().filter_map(Measured::ratio).map(f64::log10);
    let (low, high) = (exponents().fold(0.0, f64::min).floor(), exponents().fold(1.0, f64::max).ceil());
    let x_of = |exponent: f64| PLOT_LEFT + PLOT_WIDTH * (exponent - low) / (high - low);
    let bottom = PLOT_TOP + ROW_HEIGHT * results.len() as f64;

    let title = "Kubewright against the better of kube-rs and controller-runtime";
    let mut parts = vec![
        format!("<title>{title}</title>"),
        format!(r#"<text x="10" y="22" font-size="16" font-weight="600">{title}</text>"#),
        label(COLUMNS[1], PLOT_TOP - 8.0, "end", INK, "Kubewright"),
        label(COLUMNS[2], PLOT_TOP - 8.0, "end", INK, "Better peer"),
        label(PLOT_LEFT + PLOT_WIDTH / 2.0, bottom + 38.0, "middle", INK, "peer ÷ Kubewright, logarithmic"),
    ];
    for exponent in low as i32..=high as i32 {
        let (x, opacity) = (x_of(exponent.into()), if exponent == 0 { 1.0 } else { 0.3 });
        parts.push(format!(r#"<path d="M{x:.1} {PLOT_TOP}V{bottom}" stroke="{INK}" opacity="{opacity}"/>"#));
        parts.push(label(x, bottom + 18.0, "middle", INK, &format!("{}x", 10_f64.powi(exponent))));
    }
    for (index, result) in results.iter().enumerate() {
        let top = PLOT_TOP + ROW_HEIGHT * index as f64;
        let baseline = top + 17.5;
        parts.push(label(PLOT_LEFT - 14.0, baseline, "end", INK, &result.name));
        parts.push(label(COLUMNS[1], baseline, "end", INK, &result.figure(result.kubewright)));
        parts.push(label(COLUMNS[2], baseline, "end", INK, &result.figure(result.better_peer())));
        if let Some(ratio) = result.ratio() {
            let (origin, end, colour) = (x_of(0.0), x_of(ratio.log10()), if ratio >= 1.0 { BETTER } else { WORSE });
            let (x, y, width) = (origin.min(end), top + 5.0, (end - origin).abs());
            parts.push(format!(r#"<rect x="{x:.1}" y="{y}" width="{width:.1}" height="16" fill="{colour}"/>"#));
            parts.push(label(COLUMNS[0], baseline, "end", colour, &comparison(ratio)));
        }
    }
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" role=\"img\" width=\"{WIDTH}\" viewBox=\"0 0 {WIDTH} {}\" \
         font-family=\"Helvetica, Arial, sans-serif\" font-size=\"14\" fill=\"{INK}\">\n{}\n</svg>\n",
        bottom + 48.0,
        parts.join("\n")
    )
}

/// `text` is a known row's name or a figure, so it needs no escaping.
fn label(x: f64, y: f64, anchor: &str, colour: &str, text: &str) -> String {
    format!(r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}" fill="{colour}">{text}</text>"#)
}
