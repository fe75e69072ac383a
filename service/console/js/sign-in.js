// Trades the API key for a cookie, then loads the page that was asked for.

const key = document.getElementById("key");
const refusal = document.getElementById("refusal");

key.form.addEventListener("submit", async (event) => {
  event.preventDefault();
  refusal.textContent = "";
  const bytes = String.fromCharCode(...new TextEncoder().encode(key.value.trim())); // a header holds bytes
  try {
    const response = await fetch("/sign-in", {
      method: "POST",
      headers: { Authorization: `Bearer ${bytes}` },
    });
    if (response.ok) return location.reload();
    refusal.textContent =
      response.status === 401 ? "That is not this server's key." : (await response.json()).detail;
  } catch {
    refusal.textContent = "The server does not answer.";
  }
  key.select();
});
