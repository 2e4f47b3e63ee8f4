# Add to .gitlab-ci.yml, and set the variable VMTUNE_URL to the git URL of your copy of vmtune.
# The runner must hand /dev/kvm to its jobs: devices = ["/dev/kvm"] under [runners.docker] in its config.toml.
overhead:
  image: debian:12
  tags: [kvm]
  timeout: 45m
  resource_group: overhead # two measurements at once would disturb each other
  before_script:
    - apt-get update
    - apt-get install -y --no-install-recommends ca-certificates git
    - git clone --depth 1 "$VMTUNE_URL" .vmtune
  script:
    - .vmtune/scripts/run compare host vs guest --accel kvm --hugepages transparent --rounds 10 -o results.json
    - .vmtune/scripts/run report results.json --format html -o report.html
    - .vmtune/scripts/run report results.json --max-overhead 10% --max-overhead pubsub=50% --format junit -o junit.xml
  artifacts:
    when: always
    expose_as: vmtune report
    paths: [report.html, results.json]
    reports:
      junit: junit.xml
