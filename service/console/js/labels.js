// Turns the API's names into words and units: bs_height_m is "BS height", in m.

const UNITS = Object.entries({
  _db: "dB",
  _dbm: "dBm",
  _deg: "°",
  _rad: "rad",
  _mps: "m/s",
  _m: "m",
  _hz: "Hz",
  _bytes: "B",
  _s: "s",
  _ms: "ms",
  _us: "µs",
  _ns: "ns",
  _wavelengths: "λ",
  _nats: "nats",
  _percent: "%",
});
const WORDS = new Map(
  Object.entries({
    aoa: "AoA",
    aod: "AoD",
    eoa: "EoA",
    eod: "EoD",
    snr: "SNR",
    inr: "INR",
    sinr: "SINR",
    rsrp: "RSRP",
    evm: "EVM",
    nmse: "NMSE",
    rmse: "RMSE",
    mcd: "MCD",
    gmm: "GMM",
    cnn: "CNN",
    gbdt: "GBDT",
    lmmse: "LMMSE",
    omp: "OMP",
    dmrs: "DMRS",
    ls: "LS",
    k: "K",
    rms: "RMS",
    doppler: "Doppler",
    em: "EM",
    ci: "CI",
    cdf: "CDF",
    bs: "BS",
    ut: "terminal",
    los: "LOS",
    nlos: "NLOS",
    nan: "NaN",
    dtype: "type",
    polarizations: "polarisations",
    sha256: "SHA-256",
    id: "ID",
    mu: "μ",
    sigma: "σ",
    std: "std. dev.",
  }),
);

/** { text, unit }, where the unit may be "". */
export function label(name) {
  if (name.endsWith("lifetime_snapshots"))
    return { text: title(name.replace("_snapshots", "")), unit: "snapshots" };
  if (name.endsWith("_per_m")) return { text: `${title(name.replace("_per_m", ""))} per metre`, unit: "" };
  const [suffix, unit] = UNITS.find(([ending]) => name.endsWith(ending)) ?? ["", impliedUnit(name)];
  const words = name.slice(0, name.length - suffix.length).split(/[_-]/);
  const text = words
    .map((word) => WORDS.get(word) ?? word)
    .join(" ")
    .replace(/(held|forward|log) (out|backward|normal|likelihood)/, "$1-$2")
    .replace("births deaths", "births and deaths");
  return { text: text.replace(/^[a-z]/, (letter) => letter.toUpperCase()), unit };
}

export const title = (name) => label(name).text;

export const withUnit = ({ text, unit }) => (unit ? `${text} (${unit})` : text);

function impliedUnit(name) {
  if (name.includes("spectral_efficiency")) return "bit/s/Hz";
  if (name.includes("bit_information")) return "bit/bit";
  if (/^(held_out_)?score$/.test(name)) return "nats/entry";
  return /^seconds|seconds$/.test(name) ? "s" : "";
}
