class AgentSpaces < Formula
  desc "Package manager for coding agents' skills, hooks and MCP servers"
  version "@VERSION@"
  license "MIT"

  on_macos do
    on_arm do
      url "@URL@/asp-aarch64-apple-darwin.tar.gz"
      sha256 "@aarch64-apple-darwin@"
    end
    on_intel do
      url "@URL@/asp-x86_64-apple-darwin.tar.gz"
      sha256 "@x86_64-apple-darwin@"
    end
  end

  on_linux do
    on_arm do
      url "@URL@/asp-aarch64-unknown-linux-gnu.tar.gz"
      sha256 "@aarch64-unknown-linux-gnu@"
    end
    on_intel do
      url "@URL@/asp-x86_64-unknown-linux-gnu.tar.gz"
      sha256 "@x86_64-unknown-linux-gnu@"
    end
  end

  def install
    bin.install "bin/asp"
    man1.install Dir["share/man/man1/*"]
    bash_completion.install "share/bash-completion/completions/asp"
    zsh_completion.install "share/zsh/site-functions/_asp"
    fish_completion.install "share/fish/vendor_completions.d/asp.fish"
    doc.install Dir["share/doc/asp/*"]
  end

  test do
    system bin/"asp", "init"
    assert_path_exists testpath/"asp-targets.toml"
  end
end
