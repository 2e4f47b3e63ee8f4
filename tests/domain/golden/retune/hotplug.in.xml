<domain type='kvm' id='3'>
	<name>hotplug</name>
	<maxMemory slots='4' unit='GiB'>64</maxMemory>
	<memory unit='GiB'>9</memory>
	<currentMemory unit='GiB'>6</currentMemory>
	<memtune>
		<hard_limit unit='GiB'>9</hard_limit>
	</memtune>
	<vcpu placement='auto' current='2'>8</vcpu>
	<numatune>
		<memory mode='interleave' placement='auto'/>
	</numatune>
	<os>
		<type arch='x86_64' machine='pc-i440fx-6.2'>hvm</type>
	</os>
	<cpu mode='custom' match='exact' check='full'>
		<model fallback='allow'>Haswell</model>
		<vendor>Intel</vendor>
		<numa>
			<cell id='0' cpus='0-3' memory='4' unit='GiB' memAccess='shared'/>
			<cell id='1' cpus='4-7' memory='4' unit='GiB' memAccess='shared'/>
		</numa>
	</cpu>
	<devices>
		<interface type='vhostuser'>
			<source type='unix' path='/run/switch.sock' mode='client'/>
			<model type='virtio'/>
		</interface>
		<memory model='dimm'>
			<source>
				<nodemask>0-1</nodemask>
			</source>
			<target>
				<size unit='GiB'>1</size>
				<node>0</node>
			</target>
		</memory>
	</devices>
</domain>
