// The curl and Python calls that do what the console does. Users' text is quoted for each language.

import { access } from "./access.js";
import { path } from "./api.js";

const shell = (text) => (/^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);
const url = (route) => shell(location.origin + route);

function curl(...lines) {
  const key = access.usesKey ? ['-H "Authorization: Bearer $CHANEST_API_KEY"'] : [];
  return [`curl --fail-with-body ${lines[0]}`, ...key, ...lines.slice(1)].join(" \\\n  ");
}

/** Only an answer takes the name `target`. A refusal is printed, and leaves the last answer as it was. */
function curlArrays(route, source, target) {
  const part = `${target}.part`;
  const call = curl(
    url(route),
    `-H 'Content-Type: application/x-${source.split(".").at(-1)}'`,
    `--data-binary @${source} -o ${part}`,
  );
  return `${call} &&\n  mv ${part} ${target} ||\n  { cat ${part}; rm ${part}; false; }`;
}

function literal(value) {
  if (value === null) return "None";
  if (typeof value === "boolean") return value ? "True" : "False";
  if (Array.isArray(value)) return `[${value.map(literal).join(", ")}]`;
  if (typeof value !== "object") return JSON.stringify(value);
  return `{${Object.entries(value)
    .map(([key, item]) => `${literal(key)}: ${literal(item)}`)
    .join(", ")}}`;
}

function call(method, values, keywords = {}) {
  const spread = (value) =>
    isRecords(value) ? `[\n${indented(value.map(literal), 8)},\n    ]` : literal(value);
  const named = Object.entries(keywords).map(([name, value]) => `${name}=${spread(value)}`);
  const parts = [...values, ...named];
  return `client.${method}(${parts.join(", ").length < 40 ? parts.join(", ") : `\n${indented(parts, 4)},\n`})`;
}

const isRecords = (value) => Array.isArray(value) && value[0]?.constructor === Object;
const indented = (lines, spaces) => lines.map((line) => " ".repeat(spaces) + line).join(",\n");

function python(lines, imports = []) {
  const key = access.usesKey ? ["# The client reads the key from CHANEST_API_KEY."] : [];
  const client = `client = chanest.Client(${literal(location.origin)})`;
  return ["import chanest", ...imports, "", ...key, client, ...lines].join("\n");
}

export function jobCalls({ kind, ...fields }) {
  const json = (value) =>
    isRecords(value)
      ? `[\n${indented(
          value.map((item) => JSON.stringify(item)),
          6,
        )}\n    ]`
      : JSON.stringify(value);
  const lines = Object.entries({ kind, ...fields }).map(
    ([name, value]) => `${JSON.stringify(name)}: ${json(value)}`,
  );
  return {
    curl: curl(
      url("/v1/jobs"),
      "-H 'Content-Type: application/json'",
      `-d ${shell(`{\n${indented(lines, 4)}\n  }`)}`,
    ),
    Python: python([`job = ${call("run", [literal(kind)], fields)}`, "print(job.result)"]),
  };
}

export function uploadCalls(fileName, { name = "", ...fields }, [route, method] = ["/v1/datasets", "upload"]) {
  // curl gives a meaning to , and ; in a file's name, and to a leading @ or < in a value of -F.
  const file = /[,;"\\]/.test(fileName) ? `"${fileName.replace(/["\\]/g, "\\$&")}"` : fileName;
  const values = Object.entries({ name, ...fields }).map(
    ([field, value]) => `--form-string ${shell(`${field}=${value}`)}`,
  );
  return {
    curl: curl(url(route), `-F ${shell(`file=@${file}`)}`, ...values),
    Python: python([call(method, [literal(name), literal(fileName)], fields)]),
  };
}

export function estimateCalls(ref, snrDb) {
  const route = path`/v1/models/${ref}/estimate?snr_db=${snrDb}`;
  return {
    curl: curlArrays(route, "y.npy", "estimated-channels.npy"),
    Python: python(
      ['y = np.load("y.npy")', `h_hat = ${call("estimate", [literal(ref), "y"], { snr_db: snrDb })}`],
      ["import numpy as np"],
    ),
  };
}

/** Posts request.npz, whose `arrays` and `options` are known. A `ref` of null is the generic model. */
export function requestCalls(ref, { arrays, options }, include) {
  const route = ref === null ? "/v1/estimate" : path`/v1/models/${ref}/estimate`;
  const fromFile = Object.keys(arrays).map((name) => `${name === "y" ? "" : `${name}=`}request[${literal(name)}]`);
  const keywords = include.length ? { ...options, include } : options;
  return {
    curl: curlArrays(include.length ? `${route}?include=${include}` : route, "request.npz", "answer.npz"),
    Python: python(
      [
        'request = np.load("request.npz")',
        `answer = ${call("estimate_in_full", [literal(ref), ...fromFile], keywords)}`,
        `print(${["answer.h.shape", ...include.map((name) => `answer.${name}${name === "llr" ? ".shape" : ""}`)].join(", ")})`,
      ],
      ["import numpy as np"],
    ),
  };
}

export function predictCalls(ref) {
  return {
    curl: curlArrays(path`/v1/models/${ref}/predict`, "example-responses.npy", "predicted-clusters.npy"),
    Python: python(
      [
        'responses = np.load("example-responses.npy")',
        `predicted = ${call("predict", [literal(ref), "responses"])}`,
      ],
      ["import numpy as np"],
    ),
  };
}
