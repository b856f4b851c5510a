// The page behind `--html`: one file that needs no network. docs/reference/report.md describes it.
#pragma once

#include <functional>
#include <string>

#include "tools/compare/compare.h"
#include "tools/explain.h"
#include "tools/inspect/inspect.h"

namespace rq {

/// Is told, in a sentence, about each thing that the page has to do without.
using ReportNote = const std::function<void(const std::string&)>&;

/// Fails if a report there would replace a file that is not a page. In `compare --html a.onnx b.onnx`, where
/// the report's name was forgotten, that is the user's model.
void check_report_path(const std::string& path);

/// Checks the path again, since the command may have written its model there by now.
void write_report(const std::string& path, std::string_view html);

/// Each runs the model a few times, to time its layers. `path` gives the title.
std::string html_report(const std::string& path, const std::shared_ptr<const Model>& model,
                        const Inspection& inspection, ReportNote note);
/// The times are those of `cpu`, since the target need not be present.
std::string html_report(const std::string& path, const Explanation& explanation, ReportNote note);
std::string html_report(const Comparison& comparison, ReportNote note);

}  // namespace rq
